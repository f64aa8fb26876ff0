"""A log and a posterior that change together or not at all."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pmbandit.decision import Decision
from pmbandit.errors import DataError
from pmbandit.history.log import Log, Record
from pmbandit.rows.outcomes import with_outcome
from pmbandit.samplers import Belief
from pmbandit.samplers.window import WindowedBelief

News = tuple[np.ndarray, np.ndarray | None]
"""Rows with new outcomes, and the same rows before those if they already had others."""


class Experiment:
    """All that a bandit's calls change. A caller takes a `mark`, and rolls back on any failure."""

    def __init__(self, belief: Belief, seed: np.random.SeedSequence) -> None:
        self.model, self.belief = belief.model, belief
        self.log = Log(self.model.schema)
        self.window = belief if isinstance(belief, WindowedBelief) else None
        self._updates = 0
        self.reseed(seed)

    def reseed(self, seed: np.random.SeedSequence) -> None:
        # Reports draw from a stream of their own, so that looking never changes a decision.
        self.rng, self.report_rng = map(np.random.default_rng, seed.spawn(2))

    def stream(self) -> np.random.Generator:
        """Return the generator for a decision."""
        return self.rng

    def mark(self) -> tuple[Any, ...]:
        state, checkpoints = self.rng.bit_generator.state, self.window and self.window.checkpoints
        return state, self.belief.chain, checkpoints, self._updates, self.log.mark()

    def roll_back(self, mark: tuple[Any, ...]) -> None:
        self.rng.bit_generator.state, self.belief.chain, checkpoints, updates, log_mark = mark
        self.log.roll_back(log_mark)
        if self.window:
            self.window.checkpoints = checkpoints
        elif self._updates != updates:
            self.belief.restore(self.belief.chain, self.log.rows())

    def rows(self) -> np.ndarray:
        """Return the rows that the posterior is conditioned on."""
        return self.log.rows(self.window.size if self.window else None)

    def theta(self, number: int) -> Mapping[str, Any]:
        """Return the draw behind a decision."""
        theta = self.log.records[number].theta
        assert theta is not None
        return self.model.layout.values(theta)

    def record(self, records: Sequence[Record]) -> int:
        """Log new decisions, and return the id of the first."""
        self.log.records += records
        return len(self.log.records) - len(records)

    def tell(self, decision: Decision | int, outcome: Any) -> None:
        news = self._told(decision, outcome)
        if news is not None:
            self._learn(*news)

    def tell_batch(self, pairs: Sequence[tuple[Decision | int, Any]]) -> None:
        news = []
        for position, (decision, outcome) in enumerate(pairs):
            try:
                news.append(self._told(decision, outcome))
            except DataError as error:
                raise DataError(
                    f"Entry {position} of the batch was refused, so none was kept. {error}"
                ) from None
        self._learn(*self._joined([each for each in news if each is not None]))

    def observe(self, rows: np.ndarray) -> None:
        if len(rows):
            self.log.arrivals.append(rows)
            self._learn(rows)

    def retract(self, decision: Decision | int) -> None:
        number = self.number(decision)
        if self.log.records[number].status == "pending":
            raise DataError(f"Decision {number} is pending, so it has no outcome to retract.")
        self.log.retract(number)
        self._relearn()

    def number(self, decision: Decision | int) -> int:
        """Return the checked id of one of this log's decisions."""
        if not isinstance(decision, Decision):
            self.log.record(decision)
            return int(decision)
        if decision.value != self.log.record(decision.id).value:
            raise DataError(
                f"Decision {decision.id} was made by another bandit. Tell that one, or give this "
                "one the whole row with observe()."
            )
        return decision.id

    def _told(self, decision: Decision | int, outcome: Any) -> News | None:
        """Write an outcome into the log, and return what is to be learnt from it."""
        number = self.number(decision)
        record = self.log.open_record(number)
        rows = with_outcome(self.model.schema, record.rows, outcome, several=record.actions.several)
        if rows is record.rows:
            self.log.close(number)
            return None
        self.model.rows.check_indices(rows, "this decision")
        return rows, self.log.tell(number, rows)

    def _joined(self, news: Sequence[News]) -> News:
        rows = np.concatenate([np.empty((0, self.model.schema.width)), *(n[0] for n in news)])
        if all(earlier is None for _, earlier in news):
            return rows, None
        return rows, np.concatenate([new * np.nan if old is None else old for new, old in news])

    def _learn(self, rows: np.ndarray, earlier: np.ndarray | None = None) -> None:
        """Condition on rows that the log already holds."""
        if not len(rows):
            return
        if self.window:
            arrived = len(rows) if earlier is None else int(np.isnan(earlier).all(axis=1).sum())
            self.window.slide(self.rows(), arrived, self.rng)
            return
        chain = self.belief.conditioned(rows, self.rng, earlier)
        self._updates += 1
        self.belief.learn(chain, rows, earlier)

    def _relearn(self) -> None:
        """Start the posterior afresh from the log."""
        self._updates += 1
        if self.window:
            self.window.checkpoints = ()
        self.belief.restore(None, np.empty((0, self.model.schema.width)))
        self._learn(self.rows())
