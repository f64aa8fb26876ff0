"""A directed acyclic graph, and the paths through it from one node to another."""

import graphlib
import numbers
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.actions.values import show
from pmbandit.errors import DataError
from pmbandit.rows.columns import listed

Node = int | str | tuple["Node", ...]


@dataclass(frozen=True)
class Graph:
    """A path is the list of its edges' positions, in the order of travel."""

    edges: tuple[tuple[Node, Node], ...]
    source: Node
    target: Node
    order: tuple[int, ...]
    """The positions of the edges that lie on some path, each after all that can precede it."""

    @classmethod
    def of(cls, edges: Any, source: Any, target: Any) -> "Graph":
        """Read and check a user's graph."""
        edges, source, target = _read_edges(edges), _read_node(source), _read_node(target)
        if source == target:
            raise DataError(f"The source and the target are both {source!r}. Make them differ.")
        return cls(edges, source, target, _useful_edges(edges, source, target))

    def path_count(self) -> int:
        counts = {self.source: 1}
        for tail, head in (self.edges[edge] for edge in self.order):
            counts[head] = counts.get(head, 0) + counts[tail]
        return counts[self.target]

    def paths(self) -> Iterator[list[int]]:
        reaching: dict[Node, list[list[int]]] = {self.source: [[]]}
        for edge in self.order:
            tail, head = self.edges[edge]
            reaching.setdefault(head, []).extend([*path, edge] for path in reaching[tail])
        return iter(reaching[self.target])

    def best_path(self, weights: Sequence[float], rng: np.random.Generator) -> list[int]:
        """Return the path with the greatest sum, by dynamic programming. Ties fall at random."""
        best = {self.source: 0.0}
        arrivals = {}
        for edge in self.order:
            tail, head = self.edges[edge]
            is_barred = -np.inf in (best[tail], weights[edge])
            arrivals[edge] = -np.inf if is_barred else best[tail] + weights[edge]
            best[head] = max(best.get(head, -np.inf), arrivals[edge])
        tight = [edge for edge in self.order if arrivals[edge] == best[self.edges[edge][1]]]
        return self.random_path(rng, tight)

    def best_paths_through(self, weights: Sequence[float]) -> Iterator[list[int]]:
        """Yield for each edge of `order` the path through it that has the greatest sum."""
        before = self._best_parts(weights, self.order, self.source, side=0)
        after = self._best_parts(weights, self.order[::-1], self.target, side=1)
        for edge in self.order:
            tail, head = self.edges[edge]
            yield [*before[tail], edge, *after[head][::-1]]

    def _best_parts(
        self, weights: Sequence[float], order: Sequence[int], start: Node, side: int
    ) -> dict[Node, list[int]]:
        """Return the best way from `start` to each node, entering each edge at its end `side`."""
        sums, parts = {start: 0.0}, {start: list[int]()}
        for edge in order:
            near, far = self.edges[edge][side], self.edges[edge][1 - side]
            if sums[near] + weights[edge] > sums.get(far, -np.inf):
                sums[far], parts[far] = sums[near] + weights[edge], [*parts[near], edge]
        return parts

    def random_path(
        self, rng: np.random.Generator, allowed: Sequence[int] | None = None
    ) -> list[int]:
        """Draw uniformly from the paths that use only `allowed`, a subsequence of `order`."""
        allowed = self.order if allowed is None else allowed
        counts, last_edge = {self.source: 1}, {}
        for edge, chance in zip(allowed, rng.random(len(allowed)).tolist(), strict=True):
            tail, head = self.edges[edge]
            if tail in counts:
                counts[head] = counts.get(head, 0) + counts[tail]
                if chance < counts[tail] / counts[head]:
                    last_edge[head] = edge
        path, node = [], self.target
        while node != self.source:
            path.append(last_edge[node])
            node = self.edges[path[-1]][0]
        return path[::-1]


def _read_node(node: Any) -> Node:
    if isinstance(node, str):
        return str(node)
    if isinstance(node, numbers.Real) and float(node).is_integer():
        return int(node)  # type: ignore[call-overload]
    if isinstance(node, tuple | list) or (isinstance(node, np.ndarray) and node.ndim):
        return tuple(map(_read_node, node))
    raise DataError(
        f"A node must be an integer, a string or a tuple of those, not {show(node)}. Relabel the "
        "nodes."
    )


def _read_edges(edges: Any) -> tuple[tuple[Node, Node], ...]:
    if isinstance(edges, pd.DataFrame):
        edges = edges.to_numpy(dtype=object)
    pairs = []
    for edge in listed(edges, "the edges") if isinstance(edges, Iterable) else [edges]:
        if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2:
            raise DataError(f"Each edge must be a pair of nodes (from, to), not {show(edge)}.")
        pairs.append((_read_node(edge[0]), _read_node(edge[1])))
    return tuple(pairs)


def _useful_edges(
    edges: Sequence[tuple[Node, Node]], source: Node, target: Node
) -> tuple[int, ...]:
    sorter: graphlib.TopologicalSorter[Node] = graphlib.TopologicalSorter()
    for tail, head in edges:
        sorter.add(head, tail)
    try:
        rank = {node: position for position, node in enumerate(sorter.static_order())}
    except graphlib.CycleError as error:
        cycle = " → ".join(map(repr, error.args[1]))
        raise DataError(f"The graph has a cycle: {cycle}. Remove one of its edges.") from None
    order = sorted(range(len(edges)), key=lambda edge: rank[edges[edge][0]])
    reached, leading = {source}, {target}
    for forward, backward in zip(order, reversed(order), strict=True):
        if edges[forward][0] in reached:
            reached.add(edges[forward][1])
        if edges[backward][1] in leading:
            leading.add(edges[backward][0])
    if target not in reached:
        absent = "".join(f" No edge touches {n!r}." for n in (source, target) if n not in rank)
        raise DataError(
            f"The graph has no path from {source!r} to {target!r}.{absent} Check the nodes' names, "
            "and that each edge is (from, to)."
        )
    return tuple(edge for edge in order if edges[edge][0] in reached and edges[edge][1] in leading)
