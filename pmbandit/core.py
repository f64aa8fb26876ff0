"""Decide and learn: what a `Bandit` and a simulated player have in common."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pmbandit.decision import Decision, ReadOnly
from pmbandit.errors import ConstraintError, DataError, DataWarning, SamplerError, warn
from pmbandit.log.clock import SKEW, behind, behind_warning, leap_in
from pmbandit.log.counting import NEVER, Moment
from pmbandit.log.events import Asked, Configured, Event, Observed, Redated, Reported
from pmbandit.log.ledger import Log, Mark
from pmbandit.log.stores.lines import short_token
from pmbandit.log.stores.protocol import Store
from pmbandit.model.results import describer_of
from pmbandit.options import MOST_DRAWS, require_count
from pmbandit.posterior import Posterior
from pmbandit.problem import Problem
from pmbandit.progress import tracked
from pmbandit.resuming import UNFIT, checkpointed, warmed
from pmbandit.rules.deciding import Selection, decide
from pmbandit.rules.safety.distinct import Taken
from pmbandit.rules.turn import Batch
from pmbandit.samplers.pool import Quality
from pmbandit.settings import Setup
from pmbandit.state import State
from pmbandit.stored_settings import Follower


class Made(NamedTuple):
    """The decisions of one call."""

    first_id: int
    selections: list[Selection]
    token: int
    is_approximate: bool

    def decisions(self, problems: Sequence[Problem], keys: Sequence[str]) -> list[Decision]:
        model = problems[0].model
        draws = {id(selection.draw): selection.draw for selection in self.selections}
        thetas = {key: ReadOnly(model.layout.values(draw.theta)) for key, draw in draws.items()}
        if len(thetas) < len(self.selections):  # Decisions that share a draw share its arrays.
            for theta in thetas.values():
                for array in (value for value in theta.values() if isinstance(value, np.ndarray)):
                    array.flags.writeable = False
        describer = describer_of(model)
        pairs = enumerate(zip(problems, self.selections, strict=True))
        return [
            Decision(
                id=self.first_id + place,
                action=ReadOnly(selection.choice.action),
                context=problem.context,
                index=selection.choice.index,
                theta=thetas[id(selection.draw)],
                value=selection.value,
                diagnostics=ReadOnly(selection.draw.diagnostics),
                propensity=selection.propensity,
                propensities=selection.chances,
                key=keys[place] if keys else None,
                fallback=selection.is_fallback,
                approximate=self.is_approximate,
                _token=self.token,
                _describer=describer,
            )
            for place, (problem, selection) in pairs
        ]


class Core:
    """A log, the store that keeps it, and a posterior in step with it.

    A call appends its events to the log, lets the store accept them, and commits by assigning the
    next `state`. Whoever catches its failure calls `roll_back`. Input comes here checked.
    """

    def __init__(
        self,
        log: Log,
        store: Store,
        setup: Setup,
        posterior: Posterior,
        rng: np.random.Generator,
        follower: Follower | None = None,
    ) -> None:
        """`posterior` has no rows yet. `follower` is for a log whose settings others may change."""
        self.store, self.rng, self._follower = store, rng, follower
        counted = NEVER if log.length else Moment()
        self.state = State(log, log.mark(), setup, posterior, counted, rng.bit_generator.state)
        self._leap: Redated | None = None
        self._checked_defaults: Setup | None = None

    def refresh(self, clock: Callable[[], float]) -> None:
        """Take in what others have stored, their settings too, and see where the clock stands."""
        state = self.state
        state.log.roll_back(state.committed)  # This may be a fork of a call that was under way.
        state.log.suspected = None
        log = self.store.read(state.log)
        if log.length != state.committed.decisions + state.committed.updates:
            self.state = state = state._replace(log=log, committed=log.mark())
        if self._follower and log.settings is not state.setup.stored:
            self._take(self._follower.followed(state.setup, log.settings))
        if self.state.setup.counting.is_timed:
            self._check_clock(clock())

    def roll_back(self, mark: Mark | None = None) -> None:
        """Undo a call that failed. Or go back to an earlier mark, with no update since."""
        if mark is not None:
            self.state = self.state._replace(committed=mark)
        self.state.log.roll_back(self.state.committed)
        self.rng.bit_generator.state = self.state.random

    def draw_from(self, rng: np.random.Generator) -> None:
        """Go on with another generator, and without the draws that the last one made."""
        posterior = self.state.posterior._replace(pool=None)
        self.rng = rng
        self.state = self.state._replace(posterior=posterior, random=rng.bit_generator.state)

    def warm_up(self, now: float) -> None:
        """Catch up with a log that has just been opened."""
        self.draw_from(self.rng)
        if self.state.counting.is_timed and not self._check_clock(now):
            warn(behind_warning(self.state.log, now), DataWarning)
        self.state = warmed(self.state, now, self.rng)
        self.checkpoint(now)

    def learnt(self, now: float) -> State:
        """Bring the posterior into step with the log and the time."""
        if self.state.setup.counting.is_timed:
            self._check_clock(now)
        try:
            self.state = self.state.learnt(now, self.rng)
        except (DataError, SamplerError) as error:
            raise type(error)(f"{error} {UNFIT}") from None
        return self.state

    def decide(
        self,
        problems: Sequence[Problem],
        now: float,
        *,
        keys: Sequence[str] = (),
        pending: bool = True,
        taken: Taken | None = None,
        draws: int | None = None,
    ) -> Made | None:
        """Put each problem to the rule, and record the choices.

        Return None, with nothing recorded, if another process has meanwhile taken one of the keys
        or changed the settings.
        """
        preamble = self._preamble(now)
        state, rng, token = self.learnt(now), self.rng, os.urandom(8)
        log, posterior, counting = state.log, state.posterior, state.setup.counting
        waiting = state.counted.first_waiting if counting.waits else None
        batch = Batch(range(log.decisions, log.decisions + len(problems)), waiting, taken)
        if draws is not None:
            count = require_count("draws", draws, 1, MOST_DRAWS)
            without_pool = posterior._replace(pool=None).covering(p.scope for p in problems)
            posterior, batch.shared = without_pool.pooled(
                count, rng, log.decisions, fewest=count, quality=Quality.INDEPENDENT
            )
        for event in preamble:
            log.append(event)

        made = Made(log.decisions, [], short_token(token), posterior.is_approximate)
        events: list[Any] = []
        for problem in tracked(problems, "Decisions") if len(problems) > 1 else problems:
            posterior, selection = self._selected(posterior, problem, batch)
            key = keys[len(events)] if keys else None
            events.append(self._asked(problem, selection, now, key, made.token))
            log.append(self.store.held(events[-1]))
            made.selections.append(selection)
            if taken:
                taken.add(events[-1].rows)
        if not pending:
            for number in range(made.first_id, log.decisions):
                events.append(Reported("waive", number, now))
                log.append(events[-1])
        elif counting.waits:
            self._check_defaults(posterior, np.concatenate([event.rows for event in events]))

        def are_keys_free() -> bool:
            return not any(key in log.ids for key in keys)

        before = self._stored(preamble, events, token, are_keys_free)
        self.state = state.commit(posterior, rng.bit_generator.state)
        if before is None:
            return None
        self.checkpoint(now)
        return made if before is state.committed else made._replace(first_id=before.decisions)

    def record(
        self, events_at: Callable[[Log, float], Sequence[Event]], clock: Callable[[], float]
    ) -> None:
        """Learn from some events, and only then lock the store to add them.

        They are made again if another process has meanwhile written what conflicts with them.
        """
        self.store.require_writable()
        while True:
            events = events_at(self.state.log, now := clock())
            if not events or self.store.has_landed(events) or self._recorded(events, now):
                return self.checkpoint(now)
            self.refresh(clock)

    def checkpoint(self, now: float) -> None:
        if self.store.wants_checkpoint(self.state.log):
            self.state = checkpointed(self.state, self.store, now, self.rng)

    def _recorded(self, events: Sequence[Event], now: float) -> bool:
        preamble = self._preamble(now)
        state, log = self.state, self.state.log
        for event in (*preamble, *events):
            log.append(event)
        # A withdrawal must succeed even if the sampler cannot take the rows that remain.
        is_withdrawal = _is_withdrawal(events[0])
        after = state if is_withdrawal else state.after(events[-1], now, self.rng)

        def do_not_conflict() -> bool:
            ours = [event.decision for event in events if isinstance(event, Reported)]
            if any(log.progress(number).place >= state.committed.updates for number in ours):
                return False
            if state.counting.waits or is_withdrawal:
                return True
            rows = state.counting.reported(log, state.committed.updates)
            return not len(rows) or after.posterior.allows(rows)

        before = self._stored(preamble, events, os.urandom(8), do_not_conflict)
        # Where others wrote first, the next call learns from their events and ours in order.
        kept = after if before is state.committed else state
        self.state = kept.commit(kept.posterior, after.random)
        return before is not None

    def _stored(
        self,
        preamble: Sequence[Event],
        events: Sequence[Event],
        token: bytes,
        may_follow: Callable[[], bool],
    ) -> Mark | None:
        """Do as `Store.append` does. No event may follow a change of the settings."""
        log, start = self.state.log, self.state.committed

        def still_hold() -> bool:
            return not preamble and log.settings is start.settings and may_follow()

        return self.store.append(log, start, [*preamble, *events], token, still_hold)

    def _preamble(self, now: float) -> list[Event]:
        """Return what the log must be told before any event at this time, or refuse the time."""
        log = self.state.log
        events: list[Event] = []
        if self.state.setup.counting.is_timed and not self._check_clock(now):
            raise behind(log, now)
        if log.suspected:
            events.append(log.suspected.event)
        if self._follower and log.settings is None:
            events.append(Configured(self._follower.written(self.state.setup.settings), now))
        return events

    def _check_clock(self, now: float) -> bool:
        """Undo what a clock that was ahead has done. Say whether this time can be the present."""
        log, leeway = self.state.log, self.state.counting.leeway
        if self.state.counted.now > now + leeway:
            self.state = self.state._replace(counted=NEVER)
        log.suspected, leeway = None, max(leeway, SKEW)
        if log.latest <= now + leeway:
            return True
        # The first sight of a leap dates it best.
        if not (self._leap and self._leap.end == log.latest and self._leap.time <= now):
            self._leap = leap_in(log, now, leeway)
        log.suspected = log.correction(self._leap) if self._leap else None
        return self._leap is not None

    def _take(self, setup: Setup) -> None:
        """Go on under the settings that the log now has."""
        state = self.state._replace(setup=setup)
        if setup.counting is not self.state.counting:
            model, plan = state.posterior.model, state.posterior.plan
            blank = Posterior.of(model, plan.sampler, setup.settings.span)._replace(plan=plan)
            state = state._replace(posterior=blank, counted=NEVER)
        self.state = state

    def _selected(
        self, posterior: Posterior, problem: Problem, batch: Batch
    ) -> tuple[Posterior, Selection]:
        log, agent = self.state.log, self.state.setup.agent
        try:
            return decide(agent, posterior, problem, log.decisions, self.rng, log=log, batch=batch)
        except ConstraintError:
            if any(constraint.is_drawn for constraint in agent.constraints):
                # Otherwise every later call would make the same draw, and be refused alike.
                self.state = self.state._replace(random=self.rng.bit_generator.state)
            raise

    def _asked(
        self, problem: Problem, selection: Selection, now: float, key: str | None, token: int
    ) -> Asked:
        counting, rows = self.state.setup.counting, problem.rows(selection.choice)
        if counting.hazards:
            rows = counting.first_steps(rows)
        return Asked(
            rows,
            problem.row,
            problem.actions.set,
            selection.choice.index,
            selection.draw.theta,
            selection.value,
            bool(selection.doubt),
            selection.propensity,
            now,
            selection.chances,
            key,
            selection.is_fallback,
            token,
            self.state.posterior.is_approximate,
        )

    def _check_defaults(self, posterior: Posterior, rows: np.ndarray) -> None:
        setup = self.state.setup
        rows = setup.counting.defaulted(rows)
        if setup is self._checked_defaults:
            return
        try:
            for each in [h.at_each_step(rows[:1]) for h in setup.counting.hazards] or [rows[:1]]:
                posterior.model.rows.check_indices(each, "a decision's steps")
                posterior.require_possible(each, np.random.default_rng(0))
        except DataError as error:
            raise DataError(f"The deadline's default does not suit the model. {error}") from None
        self._checked_defaults = setup


def _is_withdrawal(event: Event) -> bool:
    if isinstance(event, Reported):
        return event.kind == "retract"
    return isinstance(event, Observed) and not len(event.rows)
