"""Paths through a directed acyclic graph: as a row for each edge, or as one row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pmbandit.actions.base import Choice, Scored
from pmbandit.actions.combinations import CombinationSet
from pmbandit.actions.finite import Finite
from pmbandit.actions.graphs import Graph, Node
from pmbandit.actions.slates import SlateSet
from pmbandit.actions.values import as_floats, check_keys, check_name, outside
from pmbandit.errors import DataError
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.optimizers.scores import total
from pmbandit.rows.columns import require_lined_up

_MOST_EDGES = 3000
"""The search for a whole path scores a path for each edge, which takes their square in numbers."""


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Paths(SlateSet):
    """The paths from `source` to `target` in an acyclic graph.

    With `actions`, a choice is a path's rows in the order of travel, and is scored by their sum.

    With `column`, as in ``Paths(edges, source=s, target=t, column="x")``, a choice is one row. That
    column has 1 for each edge of the path and 0 for the others, so a path has one outcome and any
    reward. The search is exact for a few hundred paths, or if the reward rises with a sum over the
    edges. Otherwise it takes detours until none helps.

    Parameters
    ----------
    actions
        A `Finite`, a DataFrame or a mapping of columns, with one row an edge.
    edges
        For each edge, the pair of nodes ``(from, to)``. A node is an integer, a string or a tuple.
    source, target
        Where every path starts and ends.
    column
        In place of `actions`, the name of a ``pm.Data`` that has an entry for each edge.

    Attributes
    ----------
    order
        The positions of the edges that lie on some path, each after all that can precede it.
    """

    edges: tuple[tuple[Node, Node], ...]
    source: Node
    target: Node
    order: tuple[int, ...]
    _graph: Graph

    def __new__(
        cls, actions: Any = None, edges: Any = None, *, column: Any = None, **ends: Any
    ) -> Any:
        if column is None:
            return super().__new__(cls)
        if (actions is None) == (edges is None):
            raise DataError(
                "With column=, give Paths its edges and no table of actions, as in "
                "Paths(edges, source=0, target=9, column='x')."
            )
        return WholePaths(column, actions if edges is None else edges, **ends)

    def __init__(
        self,
        actions: Any = None,
        edges: Any = None,
        *,
        source: Node,
        target: Node,
        column: str | None = None,
    ) -> None:
        if actions is None or edges is None:
            raise DataError(
                "Paths needs its edges, and either a table with a row for each or column=, as in "
                "Paths({'edge': range(len(edges))}, edges, source=0, target=9)."
            )
        require_lined_up([actions, edges], "the actions and edges")
        rows, graph = Finite(actions), Graph.of(edges, source, target)
        if len(graph.edges) != len(rows):
            raise DataError(
                f"Paths has {len(graph.edges)} edges and {len(rows)} rows. Give a row each."
            )
        vars(self).update(vars(graph), names=rows.names, rows=rows, _graph=graph)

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
        return self._choice(self._graph.random_path(rng))

    def _search(self, f: Objective, rng: np.random.Generator, effort: Effort) -> Scored:
        scores = f(self.rows.columns)
        path = self._graph.best_path(scores.tolist(), rng)
        return self._choice(path), total(scores[path])

    def _definition(self) -> dict[str, Any]:
        ends = {"source": self.source, "target": self.target}
        return {"actions": self.rows, "edges": self.edges, **ends}


@dataclass(frozen=True, init=False, eq=False, repr=False)
class WholePaths(CombinationSet):
    """What `Paths` gives with ``column=``. A member has 1 for each of its edges, and else 0."""

    column: str
    edges: tuple[tuple[Node, Node], ...]
    source: Node
    target: Node
    order: tuple[int, ...]
    _graph: Graph

    def __init__(self, column: str, edges: Any, *, source: Node, target: Node) -> None:
        graph = Graph.of(edges, source, target)
        if len(graph.edges) > _MOST_EDGES:
            raise DataError(
                f"A path as one row may choose among {_MOST_EDGES:,} edges, not "
                f"{len(graph.edges):,}. Give Paths a table with a row for each edge instead."
            )
        vars(self).update(vars(graph), column=check_name(column), _graph=graph)

    def __repr__(self) -> str:
        ends = f"source={self.source!r}, target={self.target!r}"
        return f"Paths({len(self.edges)} edges, {ends}, column={self.column!r})"

    def locate(self, action: Mapping[str, Any]) -> Choice:
        """Check that an action marks the edges of one path."""
        check_keys(action, self.names)
        given = as_floats(action[self.column], f"The action's {self.column!r}", (len(self.edges),))
        nearest = self._best_by(2 * given - 1, np.random.default_rng(0))
        if not np.allclose(given, nearest, rtol=0, atol=1e-6):
            reason = f"it must have 1 for the edges of one path from {self.source!r}, and else 0"
            raise outside(self.column, given, reason)
        return self._choice(nearest)

    def examples(self) -> Mapping[str, np.ndarray]:
        """Give a path."""
        return self._columns(self._random(np.random.default_rng(0))[None])

    def _search(self, f: Objective, rng: np.random.Generator, effort: Effort) -> Scored:
        if effort.may_solve(f.predictor, self.names):
            units = np.eye(len(self.edges) + 1, len(self.edges), dtype=np.int64)
            scores = f.predictor(self._columns(units))  # The last is the score of no edge at all.
            if np.isfinite(scores).all():
                choice = self._choice(self._best_by(scores[:-1] - scores[-1], rng))
                return choice, self._score(f, choice)
        return super()._search(f, rng, effort)

    def _best_by(self, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._marked(self._graph.best_path(weights.tolist(), rng))

    def _marked(self, path: Sequence[int]) -> np.ndarray:
        return np.bincount(path, minlength=len(self.edges))

    @cached_property
    def _cell_count(self) -> int:
        return self._graph.path_count() * len(self.edges)

    @property
    def _neighbourhood_count(self) -> int:
        return 1

    def _members(self) -> Iterator[np.ndarray]:
        return map(self._marked, self._graph.paths())

    def _random(self, rng: np.random.Generator) -> np.ndarray:
        return self._marked(self._graph.random_path(rng))

    def _neighbours(self, member: np.ndarray, number: int, rng: np.random.Generator) -> np.ndarray:
        """Give the shortest detour through each edge. Noise settles ties among those."""
        weights = member - 1 - 0.1 * rng.random(len(member)) / len(member)
        return np.array([*map(self._marked, self._graph.best_paths_through(weights.tolist()))])

    def _definition(self) -> dict[str, Any]:
        ends = {"source": self.source, "target": self.target}
        return {"column": self.column, "edges": self.edges, **ends}
