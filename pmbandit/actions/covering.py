"""List the rows that some action sets and contexts can make, or spread a sample over them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pmbandit.actions.encoded import EncodedActions
from pmbandit.actions.slates import SlateSet
from pmbandit.rows.points import Points

_MOST_LISTED = 2048
_SPREAD, _PROBES = 1024, 128
"""Where there are more rows than can be listed, so many are spread out, and so many are random."""
_TRIES = 4
"""Each of the spread rows is the farthest from those before it, of this many random ones."""


class Scope(NamedTuple):
    """Every action of a set, in each of some contexts."""

    actions: EncodedActions
    contexts: np.ndarray
    """As whole rows."""


def points_of(scopes: Sequence[Scope], cells: np.ndarray) -> Points:
    """Cover some scopes, in the `cells` of a row that matter. The same scopes give one object."""
    by_set: dict[EncodedActions, dict[bytes, None]] = {}
    for actions, contexts in scopes:
        rows = np.where(cells & ~actions.is_filled, contexts, np.nan)
        by_set.setdefault(actions, {}).update(dict.fromkeys(row.tobytes() for row in rows))
    return _points(tuple((actions, b"".join(rows)) for actions, rows in by_set.items() if rows))


def random_rows(actions: EncodedActions, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the rows of random actions, with no context."""
    if _is_listed(actions):
        listed = actions.fill(actions.encoded, actions.blank)
        return listed[rng.integers(len(listed), size=count)]
    return np.vstack([actions.rows(actions.set.sample(rng), actions.blank) for _ in range(count)])


def _is_listed(actions: EncodedActions) -> bool:
    return actions.set.is_table or isinstance(actions.set, SlateSet)


@lru_cache(maxsize=8)
def _points(key: tuple[tuple[EncodedActions, bytes], ...]) -> Points:
    scopes = [Scope(a, np.frombuffer(rows).reshape(-1, len(a.blank))) for a, rows in key]
    sizes = [a.count * len(contexts) if _is_listed(a) else math.inf for a, contexts in scopes]
    if sum(sizes) <= _MOST_LISTED:
        rows = np.vstack([a.fill(a.encoded, row) for a, contexts in scopes for row in contexts])
        return Points(rows, rows[:0])
    rng, sampled = np.random.default_rng(0), []
    for actions, contexts in scopes:
        rows = _samples(actions, math.ceil((_TRIES * _SPREAD + _PROBES) / len(scopes)))
        picked = contexts[rng.integers(len(contexts), size=len(rows))]
        sampled.append(np.where(actions.is_filled, rows, picked))
    probes, tried = np.split(rng.permutation(np.vstack(sampled)), [_PROBES])
    return Points(_spread(tried[: _TRIES * _SPREAD]), probes)


@lru_cache(maxsize=8)
def _samples(actions: EncodedActions, count: int) -> np.ndarray:
    return random_rows(actions, count, np.random.default_rng(1))


def _spread(rows: np.ndarray) -> np.ndarray:
    """Keep one row in every few, by Mitchell's best-candidate rule."""
    scaled = np.nan_to_num(rows)
    varies = np.ptp(scaled, axis=0) > 0
    scaled = scaled[:, varies] / np.ptp(scaled[:, varies], axis=0)
    kept, chosen = [0], np.tile(scaled[0], (len(rows) // _TRIES, 1))
    for start in range(_TRIES, len(rows), _TRIES):
        gaps = scaled[start : start + _TRIES, None] - chosen[: len(kept)]
        kept.append(start + int(np.vecdot(gaps, gaps).min(axis=1).argmax()))
        chosen[len(kept) - 1] = scaled[kept[-1]]
    return rows[kept]
