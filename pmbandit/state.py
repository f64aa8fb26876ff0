"""A log and the posterior of its rows, as one value."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from pmbandit.log.counting import Counting, Moment
from pmbandit.log.events import Event, Observed, Reported
from pmbandit.log.ledger import Log, apply
from pmbandit.log.stores.memory import MemoryStore
from pmbandit.posterior import Posterior
from pmbandit.tuples import packed


class State(NamedTuple):
    """All that a bandit's calls change. A call builds the next, and commits it by assignment."""

    log: Log
    posterior: Posterior
    random: Mapping[str, Any]
    """The state of the generator for decisions."""
    process: int | None
    """The process that took that stream from the store."""
    counted: Moment
    """What the posterior is for. It may lag behind the log until a call needs it."""
    counting: Counting

    @classmethod
    def of(cls, posterior: Posterior, counting: Counting, log: Log | None = None) -> "State":
        log = log or Log.empty(posterior.model.schema)
        return cls(log, posterior, {}, None, Moment(log), counting)

    def learnt(self, log: Log, now: float, rng: np.random.Generator) -> "State":
        """Bring the posterior into step with a later log and time."""
        _, posterior, _, process, counted, counting = self
        added = log.updates - counted.log.updates
        if not added and not counting.is_timed:
            return self if log is self.log else self._replace(log=log)
        latest: Any = counting.is_plain and added == 1 and log.updated[log.updates - 1]
        if getattr(latest, "arrival", None) == counted.log.updates:  # A round's own outcome.
            posterior, counted = (
                posterior.conditioned(latest.rows, rng),
                packed(Moment, (log, *counted[1:])),
            )
        else:
            now = max(now, counted.now)
            news = counting.since(counted, log, now)
            if news is None:  # No sampler unlearns a row.
                posterior, news = posterior.without_rows(), counting.everything(log, now)
            rows, earlier, stamps, counted = news
            posterior = posterior.conditioned(rows, rng, earlier, stamps)
        return packed(State, (log, posterior, rng.bit_generator.state, process, counted, counting))

    def rows(self, now: float) -> np.ndarray:
        """Return the rows that count, in the order in which they came to."""
        rows, _, stamps, _ = self.counting.everything(self.log, max(now, self.counted.now))
        return rows if self.posterior.span is None else self.posterior.span.kept(rows, stamps)

    def recorded(
        self,
        store: MemoryStore,
        events_for: Callable[[Log], Sequence[Event]],
        now: float,
        rng: np.random.Generator,
    ) -> "State":
        """Learn from some events, and only then lock the store to add them."""
        state = self
        while events := events_for(state.log):
            if store.is_shared and store.has_landed(events):
                break
            after = state._after(events, now, rng)
            if not store.is_shared:
                return after
            before = store.append(state.log, events, partial(state._commute, events, after))
            if before is not None:
                # Where others wrote first, the next call reads their events and ours in order.
                return after if before is state.log else state
            state = state._replace(log=store.read(state.log))
        return state

    def _after(self, events: Sequence[Event], now: float, rng: np.random.Generator) -> "State":
        log = reduce(apply, events, self.log)
        if _is_withdrawal(events):  # It must succeed even if the sampler cannot take the rest.
            return self._replace(log=log)
        after = self.learnt(log, now, rng)
        if self.counting.is_timed:
            after.posterior.require_possible(self.counting.reported(log, self.log.updates), rng)
        return after

    def _commute(self, events: Sequence[Event], after: "State", theirs: Log) -> bool:
        """Say whether our events, which led to `after`, still hold after those of others."""
        ours = [event.decision for event in events if isinstance(event, Reported)]
        if any(theirs.progress(number).place >= self.log.updates for number in ours):
            return False
        if self.counting.waits or _is_withdrawal(events):
            return True
        rows = self.counting.reported(theirs, self.log.updates)
        return not len(rows) or after.posterior.allows(rows)


def _is_withdrawal(events: Sequence[Event]) -> bool:
    first: Any = events[0]
    return first.kind == "retract" or (isinstance(first, Observed) and not len(first.rows))
