"""Routes through a directed acyclic graph."""

import graphlib
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.actions.base import Choice, Scored
from pmbandit.actions.finite import Finite
from pmbandit.actions.slates import SlateSet
from pmbandit.actions.values import outside, show
from pmbandit.errors import DataError
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.optimizers.scores import total
from pmbandit.rows.columns import listed, require_lined_up

Node = int | str


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Paths(SlateSet):
    """The paths from `source` to `target` in an acyclic graph, scored by the sum over their edges.

    A choice is a path's rows, in the order of travel.

    Parameters
    ----------
    actions
        A `Finite`, a DataFrame or a mapping of columns, with one row an edge.
    edges
        For each row, the pair of nodes ``(from, to)``. A node is an integer or a string.
    source, target
        Where every path starts and ends.

    Attributes
    ----------
    order
        The positions of the edges that lie on some path, each after all that can precede it.
    """

    edges: tuple[tuple[Node, Node], ...]
    source: Node
    target: Node
    order: tuple[int, ...]

    def __init__(self, actions: Any, edges: Any, *, source: Node, target: Node) -> None:
        require_lined_up([actions, edges], "the actions and edges")
        rows = Finite(actions)
        edges, source, target = _read_edges(edges), _read_node(source), _read_node(target)
        if len(edges) != len(rows):
            raise DataError(f"Paths has {len(edges)} edges and {len(rows)} rows. Give a row each.")
        if source == target:
            raise DataError(f"The source and the target are both {source!r}. Make them differ.")
        order = _useful_edges(edges, source, target)
        vars(self).update(
            names=rows.names, rows=rows, edges=edges, source=source, target=target, order=order
        )

    def __repr__(self) -> str:
        return f"Paths({self.rows!r}, source={self.source!r}, target={self.target!r})"

    def locate(self, action: Mapping[str, Any]) -> Choice:
        """Find the path that has these rows, in the order of travel."""
        # Equal rows can stand for different edges, so follow every reading at once.
        routes: dict[Node, list[int]] = {self.source: []}
        for candidates in self._matches(action):
            routes = {
                self.edges[edge][1]: [*routes[self.edges[edge][0]], edge]
                for edge in candidates[::-1].tolist()
                if self.edges[edge][0] in routes
            }
        if self.target not in routes:
            reason = f"its rows, in order, are not a path from {self.source!r} to {self.target!r}"
            raise outside(self.names[0], action[self.names[0]], reason)
        return self._choice(routes[self.target])

    def sample(self, rng: np.random.Generator) -> Choice:
        """Draw a path uniformly."""
        return self._choice(self._random_path(self.order, rng))

    def _search(self, f: Objective, rng: np.random.Generator, effort: Effort) -> Scored:
        """Give the best path, by dynamic programming. Tied paths are equally likely."""
        scores = f(self.rows.columns)
        weights = scores.tolist()
        best = {self.source: 0.0}
        arrivals = {}
        for edge in self.order:
            tail, head = self.edges[edge]
            is_barred = -np.inf in (best[tail], weights[edge])
            arrivals[edge] = -np.inf if is_barred else best[tail] + weights[edge]
            best[head] = max(best.get(head, -np.inf), arrivals[edge])
        tight = [edge for edge in self.order if arrivals[edge] == best[self.edges[edge][1]]]
        route = self._random_path(tight, rng)
        return self._choice(route), total(scores[route])

    def _definition(self) -> dict[str, Any]:
        ends = {"source": self.source, "target": self.target}
        return {"actions": self.rows, "edges": self.edges, **ends}

    def _random_path(self, allowed: Sequence[int], rng: np.random.Generator) -> list[int]:
        """Draw uniformly from the paths that use only `allowed`, a subsequence of `order`."""
        counts, last_edge = {self.source: 1}, {}
        for edge, chance in zip(allowed, rng.random(len(allowed)).tolist(), strict=True):
            tail, head = self.edges[edge]
            if tail in counts:
                counts[head] = counts.get(head, 0) + counts[tail]
                if chance < counts[tail] / counts[head]:
                    last_edge[head] = edge
        route, node = [], self.target
        while node != self.source:
            route.append(last_edge[node])
            node = self.edges[route[-1]][0]
        return route[::-1]


def _read_node(node: Any) -> Node:
    if isinstance(node, str):
        return str(node)
    if isinstance(node, numbers.Real) and float(node).is_integer():
        return int(node)  # type: ignore[call-overload]
    raise DataError(f"A node must be an integer or a string, not {show(node)}. Relabel the nodes.")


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
