"""Thompson sampling over many rounds."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import reduce
from typing import Any

import cloudpickle
import numpy as np

from pmbandit.decision import Decision
from pmbandit.errors import DataError, DataWarning, SamplerError, warn
from pmbandit.locking import current, give_lock
from pmbandit.log import calls
from pmbandit.log.counting import Counting
from pmbandit.log.deadline import ENOUGH, Deadline, statuses, suspicion
from pmbandit.log.events import Event, Reported
from pmbandit.log.ledger import Log, apply
from pmbandit.log.sheets import told_by_sheet
from pmbandit.log.stores.address import database_at
from pmbandit.log.stores.columns import read_fill
from pmbandit.log.stores.memory import MemoryStore
from pmbandit.log.stores.shared import SharedStore
from pmbandit.model import compile_model
from pmbandit.optimizers import Optimizer
from pmbandit.options import MOST_DRAWS, read_clock, require_count
from pmbandit.posterior import Posterior
from pmbandit.problem import Problem, Problems, posed_once_each
from pmbandit.progress import tracked
from pmbandit.reports.methods import Reporting
from pmbandit.resuming import UNFIT, checkpointed, reopened, warmed
from pmbandit.rows.batches import read_contexts, read_outcomes
from pmbandit.rows.sheet import Sheet
from pmbandit.rules.agent import Agent
from pmbandit.rules.outlook import Batch, Outlook
from pmbandit.rules.safety.caution import Caution
from pmbandit.rules.safety.constraints import Constraint, read_constraints
from pmbandit.rules.safety.distinct import Taken
from pmbandit.samplers.drift.ages import read_span
from pmbandit.samplers.pool import Pool
from pmbandit.samplers.protocol import Sampler
from pmbandit.seeds import RandomSeed, generator, seed_sequence
from pmbandit.state import State
from pmbandit.tuples import packed

_INSPECTED = 20_000
"""So many of the latest decisions are searched for signs of biased reporting."""


class Bandit(Reporting):
    """A Thompson sampling agent for a PyMC model, whose sampler stays warm between rounds.

    A call that raises leaves the bandit as it was. The model is read once, here, and never changed.
    A bandit can be pickled, and called from several threads.

    Parameters
    ----------
    model
        A ``pm.Model`` in which every per-row value is held in a ``pm.Data``.
    actions
        What may be chosen: a table with one action a row, or a set such as `Box`. Without it,
        each `ask` must bring its own.
    history
        Past rows, as a DataFrame, a mapping of columns or a list of mappings. ``"model"`` takes
        the rows that the model holds, and ``[]`` takes none.
    reward
        What to maximise: a Deterministic's name, or an expression with one value a row. The
        default is the mean of the one observed variable.
    rule
        How draws become a choice: one of `pmbandit.rules`, or a function ``(outlook, rng)`` that
        keeps no state and returns an action, or its position in ``outlook.actions``. The default
        is Thompson sampling.
    sampler
        ``"auto"``, ``"nuts"``, ``"smc"``, ``"refit"``, or a `NUTS`, `SMC` or `Refit`.
    optimizer
        A function ``(f, actions, rng)`` that returns the best action as a mapping. The default
        suits the action set.
    storage
        Where the log is kept: the path of an SQLite file, or an address such as
        ``"postgresql://host/database?experiment=name"``. An existing log is resumed, and several
        processes may share one. `history` then only seeds a new log.
    fill
        A mapping from a column that is new to the model to its value in the stored rows, and in a
        `history` that lacks it.
    deadline
        A `Deadline`, or a list of them: how long outcomes are waited for, and what untold ones are.
    window
        Condition on the latest rows only, so as to follow a world that drifts: a number of rows,
        or a duration such as ``"60D"``.
    half_life
        Or else halve a row's weight with each such number of later rows, or such a duration.
    clock
        A function that returns the time as a ``datetime`` with a time zone. It dates every event.
    constraints
        A list of `Constraint`. Only the actions that keep them all are chosen or recommended.
    caution
        A `Caution`, or its slack alone: choose only among the actions of a table whose lower
        credible bound is within that slack of the best such bound.
    floor
        The least chance of each allowed action of a table: one number, a list, or a mapping such as
        ``{"control": 0.1}``.
    propensities
        Whether each decision among a table of actions logs every action's chance, as it does by
        default with a floor. A number says from how many further runs of the rule to estimate them.
    random_seed
        An int, a SeedSequence, a Generator (which is advanced) or None.
    """

    _lock: Any

    def __init__(
        self,
        model: Any,
        actions: Any = None,
        history: Any = None,
        *,
        reward: Any = None,
        rule: Callable[[Outlook, np.random.Generator], Any] | None = None,
        sampler: str | Sampler = "auto",
        optimizer: Optimizer | None = None,
        storage: str | os.PathLike[str] | None = None,
        fill: Mapping[str, Any] | None = None,
        deadline: Deadline | Sequence[Deadline] | None = None,
        window: int | str | timedelta | None = None,
        half_life: float | str | timedelta | None = None,
        clock: Callable[[], datetime] | None = None,
        constraints: Constraint | Sequence[Constraint] | None = None,
        caution: float | Caution | None = None,
        floor: Any = None,
        propensities: bool | int | None = None,
        random_seed: RandomSeed = None,
    ) -> None:
        give_lock(self)
        self._model = model = compile_model(model, reward)
        self._agent = Agent(
            rule,
            optimizer,
            constraints=read_constraints(constraints, model),
            caution=caution,
            floor=floor,
            propensities=floor is not None if propensities is None else propensities,
        )
        self._problems = Problems(model, actions)
        if self._problems.default:
            self._agent.check(self._problems.default)
        span, self._now = read_span(window, half_life), read_clock(clock)
        counting = Counting(model, deadline, span, is_shared=storage is not None)
        self._shows_time = bool(clock or counting.is_timed or counting.is_shared)
        self._next_inspection, self._are_defaults_checked = ENOUGH, False
        now, filled = self._now(), read_fill(model.schema, fill)
        events = calls.observed("history", model.rows.read_history(history, filled), now)
        self._state = blank = State.of(Posterior.of(model, sampler, span), counting)
        self.reseed(random_seed)
        self._store = MemoryStore(model)
        database = None if storage is None else database_at(storage)
        if database is None or database.is_blank():  # Rows that the sampler refuses are not stored.
            self._record(lambda _: events, now)
        if database is not None:
            self._store = store = SharedStore(model, database)
            state = reopened(
                State.of(blank.posterior.without_rows(), counting), store, events, filled, now
            )
            self._branch(2, state.log.decisions + state.log.updates)  # Each restart has its own.
            self._state = warmed(
                state._replace(random=self._rng.bit_generator.state), now, self._rng
            )
            self._checkpoint(now)

    @current
    def ask(self, context: Any = None, *, actions: Any = None, pending: bool = True) -> Decision:
        """Choose by the rule: by default, draw θ and take the action that is best under it.

        Parameters
        ----------
        context
            A mapping or Series with this round's value for each context column.
        actions
            An action set for this round only.
        pending
            False closes the decision at once, for an outcome that will come only in totals.
        """
        return self._decide([self._problems(context, actions)], pending)[0]

    @current
    def ask_batch(
        self,
        contexts: Any,
        *,
        actions: Any = None,
        draws: int | None = None,
        pending: bool = True,
        distinct: bool = False,
    ) -> list[Decision]:
        """Make many decisions, by default each from its own draw. All are logged, or none.

        Parameters
        ----------
        contexts
            The number of decisions, or a table with a context for each. Its columns that the
            model does not have are ignored.
        actions
            An action set for this batch only.
        draws
            Share this many draws among the decisions, which is far quicker for a large batch. Each
            takes one of them at random, and has no diagnostics.
        pending
            As for `ask`.
        distinct
            Whether each action must differ from the batch's others, and from pending ones.
        """
        model, encoded = self._model, self._problems.actions(actions)
        contexts = read_contexts(model.schema, contexts, encoded.columns)
        problems = posed_once_each(model, encoded, contexts)
        taken = Taken(encoded, self._open_lines()["rows"], len(problems)) if distinct else None
        return self._decide(problems, pending, taken, draws)

    @current
    def tell(self, decision: Decision | int, outcome: Any) -> None:
        """Report what came of a decision. Decisions may be told in any order.

        Parameters
        ----------
        decision
            What `ask` returned, or its id.
        outcome
            The bare value where the model has one outcome column, else a mapping, which may also
            give columns that were not known at `ask`. Outcomes may come one at a time, each
            once. An empty mapping closes a decision that has nothing more to reveal.
        """
        now = self._now()
        self._record(lambda log: [calls.told(self._model, log, decision, outcome, now)], now)

    @current
    def tell_batch(self, decisions: Any, outcomes: Any) -> None:
        """Report many outcomes. If one is refused, none is kept.

        Parameters
        ----------
        decisions
            Decisions, or their ids.
        outcomes
            In the same order, a sequence of what `tell` takes, or a table with a row for each.
        """
        pairs, now = read_outcomes(self._model.schema, decisions, outcomes), self._now()
        self._record(lambda log: calls.told_in_turn(self._model, log, pairs, now), now)

    @current
    def tell_table(self, table: Any, *, correct: bool = False) -> None:
        """Report what is new in a table of decisions. It is safe to repeat, and kept whole or not.

        Blank cells and repeated values change nothing, and other columns are ignored. An action
        that differs from the one suggested is logged as the one really taken.

        Parameters
        ----------
        table
            A table with a column ``id``, and the model's columns under their own names or under
            those that `sheet` gives them.
        correct
            Whether a cell may change a value that was told before.
        """
        model, now = self._model, self._now()
        sheet = Sheet.of(model.schema, table)
        self._record(lambda log: told_by_sheet(model, log, sheet, now, correct=correct), now)

    @current
    def retract(self, decision: Decision | int) -> None:
        """Take back all that was told of a decision, which is then pending again."""
        now = self._now()
        self._record(lambda log: [calls.retracted(log, decision, now)], now)

    @current
    def observe(self, rows: Any, *, key: Any = None) -> None:
        """Learn from rows that no pending decision stands for, such as a day's totals.

        Parameters
        ----------
        rows
            In any form that `history` takes.
        key
            Text, a whole number or a date. The rows replace any that came under the same key, so
            the call is safe to repeat, and ``[]`` withdraws them.
        """
        read, now = self._model.rows.read(rows, "the rows"), self._now()
        if key is None:
            self._record(lambda _: calls.observed("observe", read, now), now)
        else:
            self._record(lambda log: calls.restated(log, key, read, now), now)

    def reseed(self, random_seed: RandomSeed = None) -> None:
        """Draw from new random streams, as each copy of a pickled bandit should."""
        with self._lock:
            self._seed = seed_sequence(random_seed)
            # Reports draw from a stream of their own, so that looking never changes a decision.
            self._rng, self._report_rng = map(generator, self._seed.spawn(2))
            posterior, random = (
                self._state.posterior._replace(pool=None),
                self._rng.bit_generator.state,
            )
            self._state = self._state._replace(posterior=posterior, random=random, process=None)
            self._report_pool: Pool | None = None
            self._reported = 0.0

    @property
    def sampler(self) -> Sampler:
        """The settings of the sampler in use."""
        return self._state.posterior.sampler[0]

    @property
    def sampler_reason(self) -> str:
        """Why that sampler is the one in use."""
        return self._state.posterior.sampler[1]

    def __repr__(self) -> str:
        log, actions = self._state.log, self._problems.default
        waiting = len(np.unique(self._open_lines()["id"]))
        return (
            f"Bandit\n"
            f"  variables: {', '.join(slot.name for slot in self._model.layout.slots)}\n"
            f"  actions:   {actions.set if actions else 'given to each ask'}\n"
            f"  sampler:   {type(self.sampler).__name__}, because {self.sampler_reason}\n"
            f"  rows:      {len(self._rows())}\n"
            f"  decisions: {log.decisions}, of which {waiting} pending"
        )

    def __getstate__(self) -> bytes:
        # An optimiser or a step method may be a lambda, which only cloudpickle takes.
        with self._lock:
            state = self._state._replace(process=None)
            return cloudpickle.dumps(vars(self) | {"_lock": None, "_state": state})

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))
        give_lock(self)

    def _decide(
        self,
        problems: Sequence[Problem],
        pending: bool,
        taken: Taken | None = None,
        draws: int | None = None,
    ) -> list[Decision]:
        """Put each problem to the rule, and record the choices."""
        now, store, rng = self._now(), self._store, self._rng
        log, posterior, _, process, counted, counting = self._learnt(now)
        if store.is_shared and process != os.getpid():
            self._branch(3, store.new_stream())
            process = os.getpid()
        waiting = counted.first_waiting if counting.waits else None
        batch = Batch(log.decisions, waiting, taken, len(problems))
        after, events, decisions = log, list[Any](), []
        if draws is not None:
            posterior, pool = posterior._replace(pool=None).pooled(
                require_count("draws", draws, 1, MOST_DRAWS), rng, log.decisions
            )
            batch.shared = pool._replace(thetas=pool.thetas[:draws])
        for problem in tracked(problems, "Decisions") if len(problems) > 1 else problems:
            number = after.decisions
            posterior, selection = self._agent.decide(posterior, problem, number, rng, after, batch)
            event, decision = calls.asked(problem, number, now, selection)
            after = apply(after, store.held(event))
            events.append(event)
            decisions.append(decision)
            if taken:
                taken.add(event.rows)
        if not pending:
            closing = [Reported("waive", decision.id, now) for decision in decisions]
            after, events = reduce(apply, closing, after), events + closing
        elif counting.waits and events:
            self._check_defaults(posterior, np.concatenate([event.rows for event in events]))

        before: Any = store.append(log, events, None) if events else log
        if before is not log:  # Others wrote first, so the next call reads it all from the store.
            after = log
            decisions = [replace(d, id=n) for n, d in enumerate(decisions, before.decisions)]
        random = rng.bit_generator.state
        self._state = packed(State, (after, posterior, random, process, counted, counting))
        self._checkpoint(now)
        return decisions

    def _learnt(self, now: float | None = None) -> State:
        """Bring the posterior into step with the log and the clock."""
        log = self._state.log
        try:
            self._state = self._state.learnt(log, self._now() if now is None else now, self._rng)
        except (DataError, SamplerError) as error:
            raise type(error)(f"{error} {UNFIT}") from None
        if log.answered >= self._next_inspection:
            waits, self._next_inspection = self._state.counting.waits, 2 * log.answered
            if waits or log.answered < log.decisions or len(log.schema.outcomes) > 1:
                lines = log.lines(range(max(log.decisions - _INSPECTED, 0), log.decisions))
                if message := suspicion(log.schema, lines, waits):
                    warn(message, DataWarning)
        return self._state

    def _open_lines(self) -> np.ndarray:
        lines = self._state.log.lines()
        found = statuses(lines, self._state.counting.waits, self._now())
        return lines[np.isin(found, ("pending", "partial"))]

    def _check_defaults(self, posterior: Posterior, rows: np.ndarray) -> None:
        rows = self._state.counting.defaulted(rows)
        if not self._are_defaults_checked:
            try:
                posterior.require_possible(rows[:1], self._report_rng)
            except DataError as error:
                raise DataError(
                    f"The deadline's default does not suit the model. {error}"
                ) from None
            self._are_defaults_checked = True

    def _record(self, events_for: Callable[[Log], Sequence[Event]], now: float) -> None:
        self._state = self._state.recorded(self._store, events_for, now, self._rng)
        self._checkpoint(now)

    def _checkpoint(self, now: float) -> None:
        if self._store.wants_checkpoint(self._state.log):
            self._state = checkpointed(self._state, self._store, now, self._rng)

    def _branch(self, *key: int) -> None:
        seed = np.random.SeedSequence(self._seed.entropy, spawn_key=key)
        self._rng.bit_generator.state = generator(seed).bit_generator.state
