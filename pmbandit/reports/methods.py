"""The methods of `Bandit` that only look."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.decision import Decision
from pmbandit.errors import DataError, SamplerWarning, warn
from pmbandit.locking import current
from pmbandit.log import calls
from pmbandit.log.stores.memory import MemoryStore
from pmbandit.model import CompiledModel
from pmbandit.model.results import inference_data
from pmbandit.options import MOST_DRAWS, require_cells, require_count
from pmbandit.posterior import Posterior
from pmbandit.problem import Problem, Problems, quantity_of
from pmbandit.reports.comparison import compared
from pmbandit.reports.contexts import cells_read, context_rows, recent_contexts, segments_of
from pmbandit.reports.decisions import decision_sheet, decision_table, recalled, regret_of
from pmbandit.reports.offpolicy.own import chances_of, own_rounds
from pmbandit.reports.offpolicy.valuation import default_payoff, valued
from pmbandit.reports.page.findings import Sources
from pmbandit.reports.page.page import Page, page_of
from pmbandit.reports.summaries import Recommendation, Report
from pmbandit.rows.reader import to_frame
from pmbandit.rules.agent import Agent
from pmbandit.rules.safety.constraints import quantity_bounded
from pmbandit.samplers.pool import USES, Pool
from pmbandit.state import State

_REPORT_WORTH = 0.9
"""The least share of a report's draws that are effective."""


class Reporting(ABC):
    _model: CompiledModel
    _agent: Agent
    _problems: Problems
    _state: State
    _store: MemoryStore
    _now: Callable[[], float]
    _shows_time: bool
    _report_rng: np.random.Generator
    _report_pool: Pool | None
    _reported: float

    @abstractmethod
    def _learnt(self, now: float | None = None) -> State: ...

    @property
    @current
    def history(self) -> pd.DataFrame:
        """The rows conditioned on, in a form that is valid as ``history=``."""
        return to_frame(self._model.schema, self._rows())

    @property
    @current
    def decisions(self) -> pd.DataFrame:
        """Every decision by id, pending ones too. A choice of several rows has a line for each."""
        names = self._problems.default.set.names if self._problems.default else ()
        state, now = self._state, self._now()
        return decision_table(
            state.log, names, state.counting.waits, now, has_time=self._shows_time
        )

    def sheet(self) -> pd.DataFrame:
        """Give `decisions` in a form to save as CSV or Excel, fill in, and pass to `tell_table`."""
        return decision_sheet(self.decisions)

    @property
    @current
    def propensities(self) -> pd.DataFrame:
        """By decision, the chance that each action of the bandit's table had. NaN if not logged."""
        actions = self._problems.actions(None)
        labels, ids = (
            actions.labels("propensities"),
            pd.RangeIndex(self._state.log.decisions, name="id"),
        )
        return pd.DataFrame(self._chances(actions), ids, labels)

    @current
    def recall(self, decision_id: int) -> Decision:
        """Return a past decision with its θ, to explain it. It has labels, and no diagnostics."""
        log = self._state.log
        number = calls.decision_id(log, decision_id)
        (chances,) = self._store.chances(log, range(number, number + 1))
        return recalled(
            log.schema, number, log.decision(number), self._store.theta(log, number), chances
        )

    @current
    def rewards(
        self, context: Any = None, *, actions: Any = None, quantity: Any = None, draws: int = 1000
    ) -> xr.DataArray:
        """Give draws of each action's expected reward, by ``(draw, action)``. See `summary`."""
        return self._report(context, actions, quantity, False, draws).rewards()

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
        return self._report(context, actions, quantity, minimize, draws).probability_best()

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
        return self._report(context, actions, quantity, minimize, draws).summary(probability, last)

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
        report = self._report(context, actions, quantity, minimize, draws)
        return report.recommend(probability, self._agent.optimizer, self._report_rng)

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
        require_count("draws", draws, 1, MOST_DRAWS)
        require_cells("numbers", draws=draws, parameters=self._model.layout.size)
        theta, statistics, doubt = self._learnt().posterior.sample(draws, self._report_rng)
        if doubt:
            warn(doubt, SamplerWarning)
        var_names = [var_names] if isinstance(var_names, str) else var_names
        return inference_data(self._model, self._rows(), theta, statistics, var_names)

    @current
    def regret(self, truth: Mapping[str, Any] | None = None, *, draws: int = 200) -> xr.DataArray:
        """Give each decision's regret against the best action that it could have taken.

        With `truth`, a value for every free variable, the dim is ``round``, the decision's id.
        Without it the result is a posterior of `draws` draws, with dims ``(draw, round)``.
        """
        require_count("draws", draws, 1, MOST_DRAWS)
        log, rng = self._state.log, self._report_rng
        records = [
            log.decision(n)._replace(rows=log.progress(n).rows) for n in range(log.decisions)
        ]
        if truth is None:
            require_cells("regrets", draws=draws, decisions=log.decisions)
            thetas = self._thetas(draws)
        else:
            thetas = self._model.layout.pack(truth)[None]
        values = regret_of(self._model, records, thetas, rng, self._agent.optimizer)
        coords = {"draw": np.arange(len(thetas)), "round": np.arange(len(records))}
        regret = xr.DataArray(values, coords, ("draw", "round"), name="regret")
        return regret if truth is None else regret.isel(draw=0, drop=True)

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
        report, rows = self._population(contexts, actions, quantity, minimize, draws)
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
        state, table, rng = self._state, self._problems.actions(actions), self._report_rng
        table.require_table("evaluate()")
        log, payoff = state.log, default_payoff(self._model) if payoff is None else payoff
        counted = state.counting.counted(log, log.lines(), max(self._now(), state.counted.now))
        rounds = own_rounds(log, counted, self._chances(table), table, payoff)
        blank = Posterior.of(self._model, "auto")._replace(plan=state.posterior.plan)
        posterior = blank.conditioned(state.counting.seed(log), rng)
        return valued(posterior, table, rounds, policies, probability, rng)

    @current
    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        baseline: Any = None,
        contexts: Any = None,
        by: Any = None,
        actions: Any = None,
        title: str = "Experiment report",
    ) -> Page:
        """Write one HTML page that says what to do, how sure that is, and why.

        It needs no network. What is returned shows in a notebook, and has the text as ``.html``.

        Parameters
        ----------
        path
            Where to save it, if anywhere.
        baseline
            As for `compare`. The default is a table's first action, or else the first one taken.
        contexts, by, actions
            As for `compare`, but any action set will do.
        title
            The page's heading.
        """

        def sources() -> Sources:
            report, rows = self._population(contexts, actions, None, False, 2000)
            segments = segments_of(by, contexts, rows, report.problem.actions)
            state, optimizer = self._learnt(), self._agent.optimizer
            now = max(self._now(), state.counted.now)
            return Sources(
                report, rows, segments, baseline, state, now, optimizer, self._report_rng
            )

        page = page_of(sources, str(title))
        if path is not None:
            Path(path).write_text(page.html, encoding="utf-8", errors="replace")
        return page

    def _as_fixed(self, actions: Any) -> Callable[[Mapping[str, Any]], int]:
        """Return the policy that takes what `recommend` would now, for `evaluate`."""
        report, _ = self._population([{}], actions, None, False, 400)
        table, known = report.problem.actions, self._model.schema.by_name

        answers: dict[bytes, np.ndarray] = {}

        def choose(context: Mapping[str, Any]) -> Any:
            row = table.context_row({n: v for n, v in context.items() if n in known}, ())
            if row.tobytes() not in answers:
                here = report.within(row)
                best, _ = here.advice(here.problem.rewards(here.thetas))
                answers[row.tobytes()] = np.bincount([best], minlength=table.count)
            return answers[row.tobytes()]

        return choose

    @current
    def _population(
        self, contexts: Any, actions: Any, quantity: Any, minimize: bool, draws: int
    ) -> tuple[Report, np.ndarray]:
        """Return a report that has no context yet, and contexts as rows."""
        model, encoded = self._model, self._problems.actions(actions)
        reward, constraints = quantity_of(model, quantity), self._agent.constraints
        if contexts is None:
            cells = cells_read(
                [reward, *(quantity_bounded(model, c) for c in constraints)], encoded
            )
            rows = recent_contexts(self._state.log, self._rows(), cells, encoded)
            if np.isnan(rows[:, cells]).any():
                raise DataError("The log has no contexts yet. Pass a table of them as contexts=.")
        else:
            rows = context_rows(contexts, encoded)
        return self._reporting(
            Problem(model, encoded, {}, encoded.blank, reward), minimize, draws
        ), rows

    def _chances(self, actions: Any) -> np.ndarray:
        log = self._state.log
        return chances_of(log, self._store.chances(log, range(log.decisions)), actions)

    def _rows(self) -> np.ndarray:
        return self._state.rows(self._now())

    def _report(
        self, context: Any, actions: Any, quantity: Any, minimize: bool, draws: int
    ) -> Report:
        reward = None if quantity is None else quantity_of(self._model, quantity)
        return self._reporting(self._problems(context, actions, reward), minimize, draws)

    def _reporting(self, problem: Problem, minimize: bool, draws: int) -> Report:
        require_count("draws", draws, 1, MOST_DRAWS)
        constraints = self._agent.constraints
        thetas = self._thetas(max([draws, *(constraint.draws for constraint in constraints)]))
        return Report(problem, thetas, -1.0 if minimize else 1.0, constraints)

    def _thetas(self, draws: int) -> np.ndarray:
        """Return draws from the reports' own pool, so that looking never changes a decision."""
        posterior = self._learnt().posterior._replace(pool=self._report_pool)
        self._reported += draws / USES
        _, self._report_pool = posterior.pooled(
            draws, self._report_rng, self._reported, _REPORT_WORTH
        )
        return self._report_pool.thetas[self._report_pool.picks(draws, self._report_rng)]


class Snapshot(NamedTuple):
    """What the plots need of a bandit."""

    problems: Problems
    rows: np.ndarray
    thetas: np.ndarray


@current
def snapshot(bandit: Reporting, draws: int, rng: np.random.Generator) -> Snapshot:
    """Return a bandit's problems, its rows and posterior draws, and leave it as it was."""
    return Snapshot(bandit._problems, bandit._rows(), bandit._learnt().posterior.thetas(draws, rng))
