"""Thompson sampling over many rounds."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.actions.encoded import EncodedActions
from pmbandit.decision import Decision
from pmbandit.errors import DataError, DataWarning, warn
from pmbandit.locking import current, give_lock
from pmbandit.log import calls
from pmbandit.log.deadline import ENOUGH, Deadline, statuses, suspicion
from pmbandit.log.events import Event
from pmbandit.log.identity import ids_in, unknown_key
from pmbandit.log.ledger import Log
from pmbandit.log.repeats import as_offered, unanswered
from pmbandit.log.sheets import told_by_sheet
from pmbandit.log.stores.address import database_at, existing_database
from pmbandit.log.stores.columns import read_fill
from pmbandit.log.stores.protocol import Store
from pmbandit.log.stores.sqlite import is_part_of_a_database
from pmbandit.model import CompiledModel
from pmbandit.notebook import card, labelled
from pmbandit.opening import Opening, compiled_for
from pmbandit.optimizers import Optimizer
from pmbandit.options import read_clock, require_flag
from pmbandit.problem import Problem, Problems, posed_once_each
from pmbandit.reports.check.findings import Check
from pmbandit.reports.check.watch import ModelWatch, warn_of_faults
from pmbandit.reports.comparison import compared
from pmbandit.reports.contexts import segments_of
from pmbandit.reports.decisions import decision_sheet, decision_table, recalled
from pmbandit.reports.experiment import Experiment, ReportDraws, sampled_posterior
from pmbandit.reports.offpolicy.own import chances_of
from pmbandit.reports.offpolicy.valuation import valued_on_own_log
from pmbandit.reports.page.page import Page, page_of
from pmbandit.reports.regret import regret_by_decision
from pmbandit.reports.summaries import Recommendation
from pmbandit.reports.verdict.judge import FEWEST_DRAWS, Judge, Verdict
from pmbandit.rows.batches import read_contexts, read_outcomes
from pmbandit.rows.keys import decision_key, read_keys
from pmbandit.rows.reader import to_frame
from pmbandit.rows.sheet import Sheet
from pmbandit.rules.agent import Agent
from pmbandit.rules.outlook import Outlook
from pmbandit.rules.safety.caution import Caution
from pmbandit.rules.safety.constraints import Constraint
from pmbandit.rules.safety.distinct import Taken
from pmbandit.samplers.protocol import Sampler, SamplerOption, Step
from pmbandit.seeds import RandomSeed, Streams
from pmbandit.settings import LEFT_OUT
from pmbandit.state import State

_INSPECTED = 20_000
"""So many of the latest decisions are searched for signs of biased reporting."""


class Bandit:
    """A Thompson sampling agent for a PyMC model, whose sampler stays warm between rounds.

    A call that raises leaves the bandit as it was. The model is read once, here, and never changed.
    A bandit can be pickled, and called from several threads.

    Parameters
    ----------
    model
        A ``pm.Model`` in which every per-row value is held in a ``pm.Data``.
    actions
        What may be chosen: a table with one action a row, or a set such as `Box`. Without it,
        a stored log's usual actions are taken, or else each `ask` must bring its own.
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
        processes may share one. `history` then only seeds a new log. The log stores `reward`,
        `rule`, `deadline`, `window`, `half_life`, `constraints`, `caution`, `floor`, `propensities`
        and `fallback`: one that is left out takes the stored one, and one that differs is refused.
    reconfigure
        True changes the stored settings to those that are given, for every process.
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
    fallback
        What to take when no action meets the constraints: an action, or ``"safest"`` for the
        likeliest to meet them. Without it, `ask` then raises a `ConstraintError`.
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
    _is_in_call: bool

    def __init__(
        self,
        model: Any,
        actions: Any = None,
        history: Any = None,
        *,
        reward: Any = LEFT_OUT,
        rule: Callable[[Outlook, np.random.Generator], Any] | None = LEFT_OUT,
        sampler: SamplerOption = "auto",
        optimizer: Optimizer | None = None,
        storage: str | os.PathLike[str] | None = None,
        reconfigure: bool = False,
        fill: Mapping[str, Any] | None = None,
        deadline: Deadline | Sequence[Deadline] | None = LEFT_OUT,
        window: int | str | timedelta | None = LEFT_OUT,
        half_life: float | str | timedelta | None = LEFT_OUT,
        clock: Callable[[], datetime] | None = None,
        constraints: Constraint | Sequence[Constraint] | None = LEFT_OUT,
        fallback: Any = LEFT_OUT,
        caution: float | Caution | None = LEFT_OUT,
        floor: Any = LEFT_OUT,
        propensities: bool | int | None = LEFT_OUT,
        random_seed: RandomSeed = None,
    ) -> None:
        give_lock(self)
        options = {
            "reward": reward,
            "rule": rule,
            "deadline": deadline,
            "window": window,
            "half_life": half_life,
            "constraints": constraints,
            "fallback": fallback,
            "caution": caution,
            "floor": floor,
            "propensities": propensities,
        }
        given = {name: value for name, value in options.items() if value is not LEFT_OUT}
        database = None if storage is None else database_at(storage)
        model, given = compiled_for(model, given, database)
        self._model: CompiledModel = model
        self._problems, self._now = Problems(model, actions), read_clock(clock)
        self._shows_time = clock is not None or database is not None
        self._next_inspection, self._watch = ENOUGH, ModelWatch()
        self._start_streams(random_seed)
        now, filled = self._now(), read_fill(model.schema, fill)
        opening = Opening(
            model=model,
            problems=self._problems,
            given=given,
            reconfigure=require_flag("reconfigure", reconfigure),
            sampler=sampler,
            optimizer=optimizer,
            history=calls.observed("history", model.rows.read_history(history, filled), now),
            now=now,
            rng=self._streams.decisions,
        )
        if database is None:
            self._core = opening.in_memory()
            return
        self._core, passed = opening.stored(database, filled, has_own_clock=clock is not None)
        self._streams.restart(self._state.log.length)
        self._core.warm_up(now)
        if passed and passed.time <= now:
            self._watch.resume(passed)

    @classmethod
    def open(
        cls, model: Any, storage: str | os.PathLike[str], *, read_only: bool = False, **options: Any
    ) -> "Bandit":
        """Open a log that exists, with its settings and its latest usual actions.

        Parameters
        ----------
        model, storage
            As for `Bandit`.
        read_only
            Whether to refuse every call that would add to the log, `ask` included.
        **options
            Any others of `Bandit`, such as a rule that the log could not store.
        """
        database: Any = existing_database(storage, read_only=require_flag("read_only", read_only))
        return cls(model, storage=database, **{"history": [], **options})

    @current
    def ask(
        self, context: Any = None, *, actions: Any = None, key: Any = None, pending: bool = True
    ) -> Decision:
        """Choose by the rule: by default, draw θ and take the action that is best under it.

        Parameters
        ----------
        context
            A mapping or Series with this round's value for each context column.
        actions
            An action set for this round only.
        key
            A name for the decision, such as a customer's: text, a whole number or a date. If the
            log has a decision with this key, that one is returned, and nothing is added.
        pending
            False closes the decision at once, for an outcome that will come only in totals.
        """
        problems = [self._problems(context, actions)]
        keys = None if key is None else [decision_key(key)]
        return self._decide(problems, keys, pending)[0]

    @current
    def ask_batch(
        self,
        contexts: Any,
        *,
        actions: Any = None,
        key: Any = None,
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
        key
            The name of the table's column of keys, or a list of them. Each is as for `ask`.
        draws
            Share this many draws among the decisions, which is far quicker for a large batch. Each
            takes one of them at random, and has no diagnostics.
        pending
            As for `ask`.
        distinct
            Whether each action must differ from the batch's others, and from pending ones.
        """
        model, encoded = self._model, self._problems.actions(actions)
        contexts = (
            list(contexts) if isinstance(contexts, Iterator) and key is not None else contexts
        )
        rows = read_contexts(model.schema, contexts, encoded.columns)
        keys = None if key is None else read_keys(contexts, key, len(rows))
        return self._decide(posed_once_each(model, encoded, rows), keys, pending, distinct, draws)

    @current
    def tell(self, decision: Decision | int, outcome: Any, *, at: Any = None) -> None:
        """Report what came of a decision. Decisions may be told in any order.

        Parameters
        ----------
        decision
            What `ask` or `recall` returned, or its id.
        outcome
            The bare value where the model has one outcome column, else a mapping, which may also
            give columns that were not known at `ask`. Outcomes may come one at a time, each
            once. An empty mapping closes a decision that has nothing more to reveal. NaN means
            "not seen", for a row of a slate or an entry of an array.
        at
            When the outcome came, if that was before now: a ``datetime``, or text in ISO 8601,
            with a time zone. A `Deadline` goes by it.
        """
        self._record(lambda log, now: calls.told(self._model, log, decision, outcome, at, now))

    @current
    def tell_batch(self, decisions: Any, outcomes: Any, *, at: Any = None) -> None:
        """Report many outcomes. If one is refused, none is kept.

        Parameters
        ----------
        decisions
            Decisions, or their ids.
        outcomes
            In the same order, a sequence of what `tell` takes, or a table with a row for each.
        at
            In the same order, a sequence of times as `tell` takes them, or one for all.
        """
        entries = read_outcomes(self._model.schema, decisions, outcomes, at)
        self._record(lambda log, now: calls.told_in_turn(self._model, log, entries, now))

    @current
    def tell_table(
        self, table: Any, *, at: str | None = None, correct: bool = False, override: bool = False
    ) -> None:
        """Report what is new in a table of decisions. It is safe to repeat, and kept whole or not.

        Blank cells and repeated values change nothing, and other columns are ignored.

        Parameters
        ----------
        table
            A table with a column ``id`` or ``key``, and the model's columns under their own names
            or under those that `sheet` gives them.
        at
            The name of its column of times, as `tell` takes them. Of several times for one
            outcome, the earliest stands.
        correct
            Whether a cell may change a value that was told before, or make its time later.
        override
            Whether a cell may change the action, which is then logged as the one really taken.
        """
        model, sheet = self._model, Sheet.of(self._model.schema, table, at)
        require_flag("override", override)

        def events_at(log: Log, now: float) -> Sequence[Event]:
            ids = ids_in(sheet, log, self._store)
            return told_by_sheet(model, log, sheet, ids, now, correct=correct, override=override)

        self._record(events_at)

    @current
    def retract(self, decision: Decision | int) -> None:
        """Take back all that was told of a decision, which is then pending again."""
        self._record(lambda log, now: [calls.retracted(log, decision, now)])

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
        read = self._model.rows.read(rows, "the rows")
        if key is None:
            self._record(lambda _, now: calls.observed("observe", read, now))
        else:
            self._record(lambda log, now: calls.restated(log, key, read, now))

    @property
    @current
    def history(self) -> pd.DataFrame:
        """The rows conditioned on, in a form that is valid as ``history=``."""
        return to_frame(self._model.schema, self._state.rows(self._now()))

    @property
    @current
    def decisions(self) -> pd.DataFrame:
        """Every decision by id, pending ones too. A choice of several rows has a line for each."""
        names = self._problems.default.set.names if self._problems.default else ()
        state, keys = self._state, self._store.keys(self._state.log)
        return decision_table(state, names, keys, self._now(), has_time=self._shows_time)

    @current
    def sheet(self) -> pd.DataFrame:
        """Give `decisions` in a form to save as CSV or Excel, fill in, and pass to `tell_table`."""
        return decision_sheet(self._model.schema, self.decisions, self._state.log.lines())

    @property
    @current
    def propensities(self) -> pd.DataFrame:
        """By decision, the chance that each action of the bandit's table had. NaN if not logged."""
        actions = self._problems.actions(None)
        labels = actions.labels("propensities")
        return pd.DataFrame(self._chances(actions), columns=labels).rename_axis("id")

    @current
    def recall(self, decision_id: int | None = None, *, key: Any = None) -> Decision:
        """Return a past decision, by its id or its key. It has labels, θ and no diagnostics."""
        log = self._state.log
        if (decision_id is None) == (key is None):
            raise DataError("recall takes a decision's id, or its key as in recall(key='u1').")
        if key is not None:
            decision_id = self._store.find(log, [text := decision_key(key)]).get(text)
            if decision_id is None:
                raise unknown_key(key)
        return self._recalled([calls.decision_id(log, decision_id)])[0]

    @current
    def check(self) -> Check:
        """Test the model against the rows that count, and say how to mend what does not fit.

        It tests the prior, each outcome's spread and tails, its fit by action and by context, and
        its steadiness over time. A right model fails at most once in a hundred times. A bandit also
        checks itself as its history grows, and gives a `ModelWarning` if that fails.
        """
        return self._watch.current(self._experiment())

    @current
    def verdict(
        self,
        baseline: Any = None,
        contexts: Any = None,
        *,
        by: Any = None,
        actions: Any = None,
        quantity: Any = None,
        minimize: bool = False,
        margin: float | None = None,
        draws: int = FEWEST_DRAWS,
        probability: float = 0.9,
    ) -> Verdict:
        """Say whether the experiment can stop, and with which action. It may be read every day.

        Parameters
        ----------
        baseline
            As for `compare`. The default is a table's first action, or else the first one taken.
        contexts, by, actions, quantity, minimize
            As for `compare`, but any set of single actions will do.
        margin
            The largest difference in reward that does not matter. The default is 5% of the
            baseline's reward, or less where the rows' own rewards vary little.
        draws
            The number of posterior draws, of which it takes at least 2,000.
        probability
            The probability of the lift's interval. It does not change the status.
        """
        experiment = self._experiment()
        judge = Judge.of(
            experiment,
            self._watch.current(experiment),
            baseline,
            contexts,
            by=by,
            actions=actions,
            quantity=quantity,
            minimize=minimize,
            margin=margin,
            draws=draws,
            probability=probability,
        )
        warn_of_faults(judge.evidence.check)
        return judge.verdict()

    @current
    def rewards(
        self, context: Any = None, *, actions: Any = None, quantity: Any = None, draws: int = 1000
    ) -> xr.DataArray:
        """Give draws of each action's expected reward, by ``(draw, action)``. See `summary`."""
        return self._summarized().report(context, actions, quantity, False, draws).rewards()

    @current
    def probability_best(
        self,
        context: Any = None,
        *,
        actions: Any = None,
        quantity: Any = None,
        minimize: bool = False,
        draws: int = 1000,
    ) -> pd.Series:
        """Give each action of a table its chance of being the best. See `summary` for arguments."""
        return (
            self._summarized()
            .report(context, actions, quantity, minimize, draws)
            .probability_best()
        )

    @current
    def summary(
        self,
        context: Any = None,
        *,
        actions: Any = None,
        quantity: Any = None,
        minimize: bool = False,
        draws: int = 1000,
        probability: float = 0.9,
    ) -> pd.DataFrame:
        """Describe each action of a table.

        Parameters
        ----------
        context, actions
            As for `ask`.
        quantity
            What to describe in place of the reward, in any form that ``reward=`` takes.
        minimize
            Whether the best action is the one with the least of it.
        draws
            The number of posterior draws.
        probability
            The probability of the credible interval.

        Returns
        -------
        DataFrame
            The numbers of a `Recommendation` for each action, and ``last_draw``: the quantity
            under the latest decision's θ, which shows why that decision left the best mean.
        """
        log, last = self._state.log, None
        if log.decisions:
            with suppress(DataError):  # The model's variables may have changed since.
                last = self._model.layout.pack(self._store.theta(log, log.decisions - 1))
        report = self._summarized().report(context, actions, quantity, minimize, draws)
        return report.summary(probability, last)

    @current
    def recommend(
        self,
        context: Any = None,
        *,
        actions: Any = None,
        quantity: Any = None,
        minimize: bool = False,
        draws: int = 1000,
        probability: float = 0.9,
    ) -> Recommendation:
        """Give the allowed action with the best posterior mean, in any set. See `summary`."""
        report = self._summarized().report(context, actions, quantity, minimize, draws)
        return report.recommend(probability, self._agent.optimizer, self._report_draws.rng)

    @current
    def posterior(self, draws: int = 1000, *, var_names: Collection[str] | None = None) -> Any:
        """Sample the posterior, in the container that ``pm.sample`` returns.

        Parameters
        ----------
        draws
            The number of draws in each of four chains.
        var_names
            The free variables and Deterministics to keep. The default is all of them.
        """
        return sampled_posterior(self._summarized(), draws, var_names)

    @current
    def regret(self, truth: Any = None, *, draws: int = 200) -> xr.DataArray:
        """Give each decision's regret against the best action that it could have taken.

        With `truth`, as `simulate` takes it, the dim is ``round``, the decision's id.
        Without it the result is a posterior of `draws` draws, with dims ``(draw, round)``.
        Rows of a history are no decisions of this bandit: `pmbandit.regret` takes those.
        """
        experiment = self._summarized() if truth is None else self._experiment()
        return regret_by_decision(experiment, truth, draws)

    @current
    def compare(
        self,
        baseline: Any,
        contexts: Any = None,
        *,
        by: Any = None,
        actions: Any = None,
        quantity: Any = None,
        minimize: bool = False,
        draws: int = 1000,
        probability: float = 0.9,
    ) -> pd.DataFrame:
        """Give each action's lift over a baseline, on average over a table of contexts.

        Parameters
        ----------
        baseline
            An action of the table: its value, or a mapping from column to value.
        contexts
            A table with a context in each row. The default is those of the latest decisions.
        by
            A column of that table, or several, whose segments are compared apart.
        actions, quantity, minimize, draws, probability
            As for `summary`.

        Returns
        -------
        DataFrame
            By action, its ``mean``; its ``lift``, with an interval from ``lower`` to ``upper``; the
            same as shares of a positive baseline, from ``relative_lift``; ``probability_better``
            than the baseline; and the numbers of a `Recommendation`. With contexts, the line
            ``"personalized"`` gives each of them the action that `recommend` would.
        """
        report, rows = self._summarized().population(contexts, actions, quantity, minimize, draws)
        table = report.problem.actions
        table.require_table("compare()")
        segments = segments_of(by, contexts, rows, table)
        return compared(report, rows, segments, table.position(baseline, "baseline"), probability)

    @current
    def evaluate(
        self,
        policies: Mapping[str, Any],
        *,
        payoff: Any = None,
        actions: Any = None,
        probability: float = 0.9,
    ) -> pd.DataFrame:
        """Estimate from this bandit's log what fixed policies would earn. See `pmbandit.evaluate`.

        It uses the decisions that have a propensity and an outcome that counts.
        """
        table = self._problems.actions(actions)
        table.require_table("evaluate()")
        chances = self._chances(table)
        return valued_on_own_log(self._experiment(), table, chances, policies, payoff, probability)

    @current
    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        baseline: Any = None,
        contexts: Any = None,
        by: Any = None,
        actions: Any = None,
        margin: float | None = None,
        title: str = "Experiment report",
    ) -> Page:
        """Write one HTML page that leads with the `verdict`, and shows why.

        It needs no network. What is returned shows in a notebook, and has the text as ``.html``.

        Parameters
        ----------
        path
            Where to save it, if anywhere.
        baseline, contexts, by, actions, margin
            As for `verdict`.
        title
            The page's heading.
        """
        if path is not None and is_part_of_a_database(path):
            raise DataError(
                f"{os.fspath(path)!r} is an SQLite database, such as a log, and the report would "
                "overwrite it. Give the page a path of its own, such as 'report.html'."
            )
        experiment = self._experiment()
        check = self._watch.current(experiment)
        judge = Judge.of(
            experiment, check, baseline, contexts, by=by, actions=actions, margin=margin
        )
        page = page_of(judge, str(title))
        warn_of_faults(check)
        if path is not None:
            Path(path).write_text(page.html, encoding="utf-8", errors="replace")
        return page

    def reseed(self, random_seed: RandomSeed = None) -> None:
        """Draw from new random streams, as each copy of a bandit that has a seed should."""
        with self._lock:
            self._start_streams(random_seed)
            self._core.draw_from(self._streams.decisions)

    @property
    def sampler(self) -> Sampler | Step:
        """The settings of the sampler in use."""
        return self._state.posterior.sampler[0]

    @property
    def sampler_reason(self) -> str:
        """Why that sampler is the one in use."""
        return self._state.posterior.sampler[1]

    def __repr__(self) -> str:
        lines = (f"  {label + ':':10} {value}" for label, value in self._facts().items())
        return "\n".join(["Bandit", *lines])

    def _repr_html_(self) -> str:
        return card("Bandit", labelled(self._facts()))

    def _facts(self) -> dict[str, Any]:
        actions, waiting = self._problems.default, len(np.unique(self._open_lines()["id"]))
        return {
            "variables": ", ".join(slot.name for slot in self._model.layout.slots),
            "actions": actions.set if actions else "given to each ask",
            "sampler": f"{type(self.sampler).__name__}, because {self.sampler_reason}",
            "rows": len(self._state.rows(self._now())),
            "decisions": f"{self._state.log.decisions}, of which {waiting} pending",
        }

    def __getstate__(self) -> bytes:
        # An optimiser or a step method may be a lambda, which only cloudpickle takes.
        with self._lock:
            return cloudpickle.dumps(vars(self) | {"_lock": None})

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))
        give_lock(self)

    @property
    def _state(self) -> State:
        return self._core.state

    @property
    def _store(self) -> Store:
        return self._core.store

    @property
    def _agent(self) -> Agent:
        return self._core.state.setup.agent

    def _decide(
        self,
        problems: Sequence[Problem],
        keys: Sequence[str] | None,
        pending: bool,
        distinct: bool = False,
        draws: int | None = None,
    ) -> list[Decision]:
        """Decide each problem, unless its key has a decision already."""
        core = self._core
        core.store.require_writable()
        while True:
            known = core.store.find(core.state.log, keys) if keys else {}
            new_keys, new = unanswered(problems, keys, known)
            made = self._made(new, new_keys, pending, distinct, draws) if new else []
            if made is not None:
                break
            core.refresh(self._now)  # Another process has taken a key, or changed the settings.
        if not keys:
            return made
        repeated = self._recalled([*known.values()], problems[0].actions)
        by_key = {decision.key: decision for decision in (*made, *repeated)}
        return [by_key[key] for key in keys]

    def _made(
        self,
        problems: Sequence[Problem],
        keys: Sequence[str],
        pending: bool,
        distinct: bool,
        draws: int | None,
    ) -> list[Decision] | None:
        now, taken = self._now(), None
        is_due = self._watch.is_due(self._learnt(now), now)
        if is_due and (passed := self._watch.before_decision(self._experiment_at(now))):
            self._store.keep_pass(self._state.log, passed)
        if not self._streams.are_own:
            self._take_own_stream()
        if distinct:
            taken = Taken(problems[0].actions, self._open_lines()["rows"], len(problems))
        made = self._core.decide(
            problems, now, keys=keys, pending=pending, taken=taken, draws=draws
        )
        return made and made.decisions(problems, keys)

    def _record(self, events_at: Callable[[Log, float], Sequence[Event]]) -> None:
        self._core.record(events_at, self._now)

    def _recalled(
        self, ids: Sequence[int], offered: EncodedActions | None = None
    ) -> list[Decision]:
        """Return past decisions, with their actions as an offered set has them, if it does."""
        log, found = self._state.log, []
        spelt = as_offered(offered)
        for number, details in zip(ids, self._store.details(log, ids) if ids else (), strict=True):
            asked = log.decision(number)
            asked = asked._replace(context=self._state.counting.without_steps(asked.context))
            found.append(
                spelt(recalled(self._model, log.schema, number, asked, details), asked.rows)
            )
        return found

    def _start_streams(self, random_seed: RandomSeed) -> None:
        self._streams = Streams(random_seed)
        self._report_draws = ReportDraws(self._streams.reports)

    def _take_own_stream(self) -> None:
        """Make sure that no fork, copy or other worker makes the draws that this bandit will."""
        if self._streams.part_from_copies(self._store.new_stream()):
            self._core.draw_from(self._streams.decisions)

    def _learnt(self, now: float | None = None) -> State:
        """Bring the posterior into step with the log and the clock."""
        log = self._core.learnt(self._now() if now is None else now).log
        if log.answered >= self._next_inspection:
            waits, self._next_inspection = self._state.counting.waits, 2 * log.answered
            if waits or log.answered < log.decisions or len(log.schema.outcomes) > 1:
                lines = log.lines(range(max(log.decisions - _INSPECTED, 0), log.decisions))
                if message := suspicion(log.schema, lines, waits):
                    warn(message, DataWarning)
        return self._state

    @current
    def _experiment(self) -> Experiment:
        """Return all that the reports and the plots may see."""
        now = self._now()
        self._learnt(now)
        return self._experiment_at(now)

    def _experiment_at(self, now: float) -> Experiment:
        """Do the same without reading the store or the clock, as a decision in progress must."""
        state, agent = self._state._replace(posterior=self._state.posterior.exact()), self._agent
        now = max(now, state.counted.now)
        return Experiment(
            self._problems, state, now, agent.constraints, agent.optimizer, self._report_draws
        )

    @current
    def _summarized(self) -> Experiment:
        """Do the same for a call that trusts the model, and warn if it should not."""
        experiment = self._experiment()
        self._watch.before_summary(experiment)
        return experiment

    def _chances(self, actions: EncodedActions) -> np.ndarray:
        log = self._state.log
        return chances_of(log, self._store.chances(log, range(log.decisions)), actions)

    def _open_lines(self) -> np.ndarray:
        lines = self._state.log.lines()
        found = statuses(lines, self._state.counting.waits, self._now())
        return lines[np.isin(found, ("pending", "partial"))]
