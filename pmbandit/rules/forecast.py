"""Draws of what each candidate pays and of what it would show, for rules that value learning."""

import hashlib
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pmbandit.actions import Choice, maximize
from pmbandit.log.ledger import Log
from pmbandit.optimizers.protocol import Objective, Optimizer
from pmbandit.optimizers.scores import Score
from pmbandit.problem import Problem
from pmbandit.rules.past import Arrivals, Narrowing, completed, contexts_seen
from pmbandit.rules.safety.limits import Limits
from pmbandit.rules.signals import signals

Entry = TypeVar("Entry")

LARGEST_TABLE = 256
"""Up to here every action of a table is a candidate."""
_MAXIMIZERS, _RANDOM_ACTIONS, _AVERAGED = 24, 4, 32
_MOST_SIGNALS = 16
_LATER_CELLS, _FEWEST_CONTEXTS = 512, 8
"""Limits the contexts times the candidates."""
_MEMO_BYTES = 100_000_000


def average(draws: np.ndarray) -> np.ndarray:
    """Return the mean over the first axis, several times faster than `mean` does."""
    count = len(draws)
    return (np.ones(count) @ draws.reshape(count, -1) / count).reshape(draws.shape[1:])


class Memo:
    """What has been worked out from one pool. Each entry has its own seed, so it may be lost."""

    def __init__(self) -> None:
        self._thetas: np.ndarray | None = None
        self._entries: dict[tuple[Hashable, ...], Any] = {}
        self._bytes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    def get(
        self,
        thetas: np.ndarray,
        key: tuple[Hashable, ...],
        make: Callable[[np.random.Generator], Entry],
    ) -> Entry:
        if thetas is not self._thetas or self._bytes > _MEMO_BYTES:
            self._thetas, self._entries, self._bytes = thetas, {}, 0
        if key not in self._entries:
            texts = [thetas[0].tobytes(), *(part for part in key if isinstance(part, bytes))]
            seed = int.from_bytes(hashlib.blake2b(b"".join(texts), digest_size=8).digest())
            self._entries[key] = entry = make(np.random.default_rng(seed))
            self._bytes += getattr(entry, "nbytes", 0) + sum(map(len, texts))
        return self._entries[key]


class _Candidates(NamedTuple):
    answers: list[Any]
    rows: np.ndarray
    starts: np.ndarray
    """Where each candidate's rows begin. Only a choice of several rows has more than one."""


class Forecast:
    """What `Outlook.forecast` returns. Every array has the same draws of θ along its first axis.

    Pending decisions narrow the draws around their means, as their outcomes will.

    Attributes
    ----------
    candidates
        Actions, in a form that a rule may return. They are all those of a table of up to 256, and
        otherwise the best ones under some draws and under their mean, with a few at random.
    rewards
        Expected rewards by draw and candidate, in this round's context.
    """

    def __init__(
        self,
        problem: Problem,
        thetas: np.ndarray,
        picks: np.ndarray,
        log: Log,
        arrivals: Arrivals,
        optimizer: Optimizer | None,
        memo: Memo,
        limits: Limits | None,
    ) -> None:
        self._problem, self._thetas, self._picks, self._log = problem, thetas, picks, log
        self._arrivals, self._optimizer, self._memo = arrivals, optimizer, memo
        self._round, actions = log.decisions, problem.actions
        is_listed = actions.set.is_table and actions.count <= LARGEST_TABLE
        key = "candidates", actions.set, problem.row.tobytes()
        if limits:  # They change with every row and draw.
            found = self._searched(np.random.default_rng(log.decisions), limits)
        else:
            found = memo.get(thetas, key, self._listed if is_listed else self._searched)
        self.candidates, self._rows, self._starts = found
        self.rewards = self._narrowed(self._rewards_of(self._rows[None])[:, 0])

    @cached_property
    def signals(self) -> np.ndarray:
        """Numbers that one play would show through standard normal noise.

        They are by draw, candidate and signal. They have mean 0, and a candidate's own are
        uncorrelated.
        """
        found = self._signals_of(self._rows)
        if self._arrivals.rates:
            found *= np.sqrt(self._arrivals.chances(self._rows))[:, None]
        if len(self._starts) < len(self._rows):
            parts = np.split(found, self._starts[1:], axis=1)
            width = max(part[0].size for part in parts)
            found = np.zeros((len(found), len(parts), width))
            for place, part in enumerate(parts):
                found[:, place, : part[0].size] = part.reshape(len(part), -1)
        found -= average(found)
        found = self._narrowed(found)
        if found.shape[2] == 1:
            return found
        found = found.transpose(1, 0, 2)
        _, axes = np.linalg.eigh(found.mT @ found)
        return np.ascontiguousarray((found @ axes[..., -_MOST_SIGNALS:]).transpose(1, 0, 2))

    @cached_property
    def later_rewards(self) -> np.ndarray:
        """Expected rewards by draw, context and candidate, in the latest decisions' contexts.

        If the reward reads no context, there is one.
        """
        most = max(_LATER_CELLS // len(self._rows), _FEWEST_CONTEXTS)
        contexts = contexts_seen(self._log, self._round, self._problem, most)
        if not contexts:
            return self.rewards[:, None]
        is_filled = self._problem.actions.is_filled
        rows = np.where(is_filled, self._rows, np.array(contexts)[:, None])
        return self._narrowed(self._rewards_of(rows))

    def _listed(self, rng: np.random.Generator) -> _Candidates:
        actions = self._problem.actions
        rows = actions.fill(actions.encoded, self._problem.row)
        return _Candidates([*range(len(rows))], rows, np.arange(len(rows)))

    def _searched(self, rng: np.random.Generator, limits: Limits | None = None) -> _Candidates:
        problem, thetas, actions = self._problem, self._thetas, self._problem.actions.set
        some = thetas[rng.permutation(len(thetas))[:_AVERAGED]]
        objectives: list[Objective] = [
            Score(lambda columns: problem.rewards(some, columns).mean(axis=0))
        ]
        objectives += map(problem.objective, some[:_MAXIMIZERS])
        choices: list[Choice] = [
            limits.best(f, rng, self._optimizer)
            if limits
            else maximize(f, actions, rng, self._optimizer)[0]
            for f in objectives
        ]
        samples = [actions.sample(rng) for _ in range(_RANDOM_ACTIONS)]
        choices += filter(limits.allows, samples) if limits else samples
        pairs = [(choice, problem.rows(choice)) for choice in choices]
        distinct = {frozenset(map(bytes, rows)): (choice, rows) for choice, rows in pairs}.values()
        answers = [choice.index if actions.is_table else choice.action for choice, _ in distinct]
        starts = np.cumsum([0, *(len(rows) for _, rows in distinct)])[:-1]
        return _Candidates(answers, np.concatenate([rows for _, rows in distinct]), starts)

    def _rewards_of(self, rows: np.ndarray) -> np.ndarray:
        """Score the candidates' rows in each of several contexts."""

        def make(_: np.random.Generator) -> np.ndarray:
            scores = self._problem.row_rewards(self._thetas, rows.reshape(-1, rows.shape[2]))
            return np.add.reduceat(scores.reshape(-1, *rows.shape[:2]), self._starts, axis=2)

        key = "rewards", rows.tobytes(), self._starts.tobytes()
        return self._memo.get(self._thetas, key, make)[self._picks]

    def _signals_of(self, rows: np.ndarray) -> np.ndarray:
        problem, thetas = self._problem, self._thetas
        rows = completed(self._log, rows)

        def make(rng: np.random.Generator) -> np.ndarray:
            found = signals(problem.model, thetas, rows, rng)
            if found is None:  # A play is taken to halve the variance of its own reward.
                rewards = problem.row_rewards(thetas, rows)
                return (rewards / (rewards.std(axis=0) + 1e-300))[..., None]
            return found

        return self._memo.get(thetas, ("signals", rows.tobytes()), make)[self._picks]

    def _narrowing(self) -> Narrowing:
        awaited = self._arrivals.awaited
        found = np.hstack([self._signals_of(row)[:, 0] * np.sqrt(n) for row, n in awaited])
        directions, sizes, _ = np.linalg.svd(found - found.mean(axis=0), full_matrices=False)
        return Narrowing(self._thetas, directions, 1 - (1 + sizes**2 / len(found)) ** -0.5)

    def _narrowed(self, values: np.ndarray) -> np.ndarray:
        if not self._arrivals.awaited:
            return values
        known = self._arrivals.narrowing
        if not known or known.thetas is not self._thetas or len(known.directions) != len(values):
            known = self._arrivals.narrowing = self._narrowing()
        along = known.directions.T @ values.reshape(len(values), -1)
        return values - ((known.directions * known.shares) @ along).reshape(values.shape)
