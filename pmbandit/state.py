"""A log and the posterior of its rows, as one value."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from pmbandit.log.events import Event, Log, Reported, apply
from pmbandit.log.store import MemoryStore
from pmbandit.posterior import Posterior
from pmbandit.tuples import packed


class State(NamedTuple):
    """All that a bandit's calls change. A call builds the next, and commits it by assignment."""

    log: Log
    posterior: Posterior
    random: Mapping[str, Any]
    """The state of the generator for decisions."""
    process: int | None = None
    """The process that took that stream from the store."""

    def learnt(self, log: Log, rng: np.random.Generator) -> "State":
        """Bring the posterior into step with a later log."""
        if log is self.log:
            return self
        posterior, news = self.posterior, log.news(self.log)
        if news is None:  # No sampler unlearns a row.
            posterior = posterior.without_rows().conditioned(log.rows(posterior.window), rng)
        else:
            rows, earlier = news
            latest = None if earlier is None or not posterior.window else log.rows(posterior.window)
            posterior = posterior.conditioned(rows, rng, earlier, latest)
        return packed(State, (log, posterior, rng.bit_generator.state, self.process))

    def recorded(
        self,
        store: MemoryStore,
        events_for: Callable[[Log], Sequence[Event]],
        rng: np.random.Generator,
    ) -> "State":
        """Learn from some events, and only then lock the store to add them."""
        state = self
        while True:
            events = events_for(state.log)
            after = state.learnt(reduce(apply, events, state.log), rng)
            if not store.is_shared:
                return after
            before = store.append(state.log, events, partial(state._commute, events, after))
            if before is not None:
                # Where others wrote first, the next call reads their events and ours in order.
                return after if before is state.log else state
            state = state.learnt(store.read(state.log), rng)

    def _commute(self, events: Sequence[Event], after: "State", theirs: Log) -> bool:
        """Say whether our events, which led to `after`, still hold after those of others."""
        ours = [event.decision for event in events if isinstance(event, Reported)]
        if any(theirs.progress(number).place >= self.log.updates for number in ours):
            return False
        news = theirs.news(self.log)
        return news is not None and (not len(news[0]) or after.posterior.allows(news[0]))
