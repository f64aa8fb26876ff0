"""A point in a log, and the posterior of its rows, as one value."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pmbandit.log.counting import Counting, Moment
from pmbandit.log.events import Event, Observed, Reported
from pmbandit.log.ledger import Log, Mark
from pmbandit.posterior import Posterior
from pmbandit.settings import Setup


class State(NamedTuple):
    """All that a bandit's calls change. A call builds the next, and commits it by assignment."""

    log: Log
    committed: Mark
    """Any events after this are those of a call that is under way, or that failed."""
    setup: Setup
    posterior: Posterior
    counted: Moment
    """What the posterior is for. It may lag behind the log until a call needs it."""
    random: Mapping[str, Any]
    """The state of the generator for decisions."""

    @property
    def counting(self) -> Counting:
        return self.setup.counting

    def learnt(self, now: float, rng: np.random.Generator, own: Any = None) -> "State":
        """Bring the posterior into step with the log and the time.

        `own` is the log's last event, if this bandit has just checked and appended it.
        """
        log, counting, posterior = self.log, self.setup.counting, self.posterior
        if log.updates == self.counted.updates and not counting.is_timed:
            return self
        if counting.is_plain and log.updates == self.counted.updates + 1 and self._only_adds(own):
            posterior = posterior.conditioned(own.rows, rng)
            return self._with(posterior, Moment(log.decisions, log.updates), rng)
        now = max(now, self.counted.now) if counting.is_timed else -math.inf
        news = counting.since(self.counted, log, now)
        if news is None:  # No sampler unlearns a row.
            posterior, news = posterior.without_rows(), counting.everything(log, now)
        posterior = posterior.conditioned(news.rows, rng, news.earlier, news.stamps)
        return self._with(posterior, news.moment, rng)

    def after(self, event: Event, now: float, rng: np.random.Generator) -> "State":
        """Learn from this bandit's own uncommitted events, of which this is the last.

        Rows that the sampler cannot take are refused here, even if they will count only later.
        """
        log, counting = self.log, self.setup.counting
        after = self.learnt(now, rng, event)
        if counting.is_timed:
            after.posterior.require_possible(counting.reported(log, self.committed.updates), rng)
        return after

    def rows(self, now: float) -> np.ndarray:
        """Return the rows that count, in the order in which they came to."""
        rows, _, stamps, _ = self.counting.everything(self.log, max(now, self.counted.now))
        return rows if self.posterior.span is None else self.posterior.span.kept(rows, stamps)

    def commit(self, posterior: Posterior, random: Mapping[str, Any]) -> "State":
        """Return the state that keeps all the log's events."""
        return self._replace(committed=self.log.mark(), posterior=posterior, random=random)

    def _with(self, posterior: Posterior, counted: Moment, rng: np.random.Generator) -> "State":
        return self._replace(posterior=posterior, counted=counted, random=rng.bit_generator.state)

    def _only_adds(self, event: Event | None) -> bool:
        """Say whether an event's rows can go to the sampler as they are, as a round's own can."""
        log = self.log
        if isinstance(event, Reported):
            is_first = log.newest[event.decision].arrival == log.updates - 1
            return is_first and log.schema is self.posterior.model.schema
        return isinstance(event, Observed) and event.key is None
