"""Rehearse an experiment before it is launched."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmbandit.actions import Choice
from pmbandit.bandit import Bandit
from pmbandit.errors import ConstraintWarning, DataError, DataWarning, ModelWarning
from pmbandit.evaluation.environments.kinds import draw_truth
from pmbandit.evaluation.environments.sources import ContextTable, for_trial
from pmbandit.evaluation.simulation.arguments import read_history
from pmbandit.model import CompiledModel, compile_model
from pmbandit.optimizers.scores import one_row
from pmbandit.options import require_cells, require_count, require_duration
from pmbandit.problem import Problem, Problems, posed_once_each
from pmbandit.progress import tracked
from pmbandit.reports.contexts import distinct
from pmbandit.reports.experiment import Experiment
from pmbandit.reports.summaries import Report
from pmbandit.reports.verdict.judge import Judge
from pmbandit.reports.wording import number, percent
from pmbandit.rows.columns import MOST_ROWS
from pmbandit.rows.reader import to_frame
from pmbandit.seeds import RandomSeed, seed_sequence

_SHARED_DRAWS = 200
"""A larger batch shares this many posterior draws."""
_LAUNCH = datetime(2030, 1, 7, tzinfo=UTC)


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The result of `plan`. Print it to read it in words.

    Attributes
    ----------
    table
        For each trial: the ``status`` that it ended with, after how many ``periods``; the leading
        ``action``; whether the verdict was ``wrong``; and the ``regret`` until then.
    """

    table: pd.DataFrame

    @property
    def decided(self) -> float:
        """The share of the trials that reached a winner or an equivalence."""
        return float(self._is_decided.mean())

    @property
    def periods(self) -> float:
        """The median number of periods until a verdict, or infinity if most trials had none."""
        return self._periods_for(0.5)

    @property
    def wrong(self) -> float:
        """The share of all the trials that ended in a wrong verdict."""
        return float(self.table["wrong"].mean())

    @property
    def regret(self) -> float:
        """The mean reward lost until the verdict, or until the last period if there was none."""
        return float(self.table["regret"].mean())

    @property
    def _is_decided(self) -> pd.Series:
        return self.table["status"].isin(["winner", "equivalent"])

    def _periods_for(self, share: float) -> float:
        periods = np.where(self._is_decided, self.table["periods"], np.inf)
        return float(np.quantile(periods, share, method="inverted_cdf"))

    def __repr__(self) -> str:
        table, trials = self.table, len(self.table)
        counts = ", ".join(f"{n} {status}" for status, n in table["status"].value_counts().items())
        lines = [f"Of {trials} trials, {percent(self.decided)} reached a verdict ({counts})."]
        for share, words in ((0.5, "Half"), (0.9, "Nine in ten")):
            if (periods := self._periods_for(share)) < np.inf:
                lines.append(f"{words} had one by period {periods:.0f}.")
        lines.append(f"It was wrong in {table['wrong'].sum()} of the {trials}.")
        error = f" ± {number(table['regret'].sem(), 2)}" if trials > 1 else ""
        lines.append(f"The regret until a trial stopped was {number(self.regret)}{error}.")
        return "\n".join(lines)


def plan(
    model: Any,
    actions: Any,
    *,
    batch: int,
    periods: int,
    truth: Any = None,
    contexts: Any = None,
    baseline: Any = None,
    margin: float | None = None,
    interval: str | timedelta = "1D",
    trials: int = 40,
    cores: int = 1,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
    **options: Any,
) -> Plan:
    """Find by simulation how soon an experiment would reach a verdict, and how often a wrong one.

    Each trial runs a `Bandit` on outcomes from the model, reads its `Bandit.verdict` after every
    period, and stops at the first winner or equivalence. A winner is wrong if it breaks a
    guardrail, is no better than an action that it was said to beat, or falls short of the best by
    more than the margin. An equivalence is wrong if the baseline falls short by that much.

    Parameters
    ----------
    model, actions, random_seed
        As for `Bandit`.
    batch, periods
        The number of decisions in a period, and the most periods that the experiment may run.
    truth
        A value for every free variable, or `per_trial` of that. Without it, each trial draws θ
        from the model, given any history.
    contexts
        A table from which each decision's context is drawn.
    baseline, margin
        As for `Bandit.verdict`.
    interval
        The length of a period, for a deadline, a window or a half-life.
    trials, cores, progressbar
        The number of trials, the number of worker processes, and whether to count slow trials.
    **options
        Any of `Bandit`'s, such as ``history=``, ``floor=`` or ``deadline=``, but for its storage
        and its clock.
    """
    import joblib

    for name in sorted({"storage", "clock"} & options.keys()):
        raise DataError(f"A plan keeps its own time and stores nothing. Leave out {name}=.")
    sizes = {"batch": batch, "periods": periods, "trials": trials}
    for name, size in (sizes | {"cores": cores}).items():
        require_count(name, size, 1, MOST_ROWS)
    require_cells("simulated decisions", **sizes)
    compiled = compile_model(model, options.pop("reward", None))
    encoded = Problems(compiled).actions(actions)
    if encoded.set.several:
        raise DataError("A verdict compares single actions. Plan with a table of them, or a Box.")
    rehearsal = _Rehearsal(
        model=compiled,
        actions=encoded.set,
        batch=batch,
        periods=periods,
        truth=truth,
        contexts=None if contexts is None else ContextTable(contexts, compiled.schema),
        baseline=baseline,
        margin=margin,
        interval=timedelta(seconds=require_duration("interval", interval)),
        options=options,
    )
    seeds = seed_sequence(random_seed).spawn(trials)
    results = joblib.Parallel(cores, return_as="generator")(
        joblib.delayed(rehearsal.play)(seed) for seed in seeds
    )
    counted = tracked(seeds, "Trials") if progressbar else seeds
    lines = [line for _, line in zip(counted, results, strict=True)]
    return Plan(pd.DataFrame(lines).rename_axis("trial"))


class _Trial(NamedTuple):
    status: str
    periods: int
    action: Mapping[str, Any] | None
    wrong: bool
    regret: float


@dataclass(frozen=True, kw_only=True)
class _Rehearsal:
    model: CompiledModel
    actions: Any
    batch: int
    periods: int
    truth: Any
    contexts: ContextTable | None
    baseline: Any
    margin: float | None
    interval: timedelta
    options: Mapping[str, Any]

    def play(self, seed: np.random.SeedSequence) -> _Trial:
        world_seed, bandit_seed = seed.spawn(2)
        rng, now, regret = np.random.default_rng(world_seed), _LAUNCH, 0.0
        bandit = Bandit(
            self.model, self.actions, **self.options, clock=lambda: now, random_seed=bandit_seed
        )
        world = _World(bandit._experiment(), self._theta(rng), rng)
        with warnings.catch_warnings():
            for category in (ModelWarning, DataWarning, ConstraintWarning):  # The statuses tell.
                warnings.simplefilter("ignore", category)
            for period in range(1, self.periods + 1):
                regret += self._play_period(bandit, world, rng)
                now = _LAUNCH + period * self.interval
                experiment = bandit._experiment()
                check = bandit._watch.current(experiment)
                judge = Judge.of(experiment, check, self.baseline, margin=self.margin)
                if judge.ruling.status in ("winner", "equivalent"):
                    break
        verdict = judge.verdict()
        action = verdict.action and dict(verdict.action)
        return _Trial(verdict.status, period, action, world.refutes(judge), regret)

    def _theta(self, rng: np.random.Generator) -> np.ndarray:
        if self.truth is not None:
            return self.model.layout.pack(for_trial(self.truth, rng))
        return draw_truth(self.model, read_history(self.model, self.options.get("history")), rng)[0]

    def _play_period(self, bandit: Bandit, world: "_World", rng: np.random.Generator) -> float:
        """Make a batch of decisions, tell their outcomes, and return their regret."""
        contexts: Any = self.batch
        if self.contexts is not None:
            places = rng.integers(self.contexts.length, size=self.batch)
            contexts = {name: values[places] for name, values in self.contexts.columns.items()}
        draws = _SHARED_DRAWS if self.batch > _SHARED_DRAWS else None
        decisions = bandit.ask_batch(contexts, draws=draws)
        problems = posed_once_each(self.model, world.actions, (each.context for each in decisions))
        rows = np.vstack(
            [
                problem.rows(Choice(dict(decision.action), decision.index))
                for problem, decision in zip(problems, decisions, strict=True)
            ]
        )
        bandit.tell_batch(decisions, world.outcomes(rows))
        earned = problems[0].row_rewards(world.thetas, rows)[0]
        return float(np.sum([world.best_reward(problem.row) for problem in problems] - earned))


class _World:
    """The truth of one trial."""

    def __init__(self, experiment: Experiment, theta: np.ndarray, rng: np.random.Generator) -> None:
        self._experiment, self._rng, self.thetas = experiment, rng, theta[None]
        self.actions, model = experiment.problems.actions(None), experiment.model
        problem = Problem(model, self.actions, {}, self.actions.blank, model.reward)
        self._report = Report(problem, self.thetas, constraints=experiment.constraints)
        self._best_rewards: dict[bytes, float] = {}

    def outcomes(self, rows: np.ndarray) -> pd.DataFrame:
        model = self._experiment.model
        inputs = [c for block in model.schema.blocks for c in block.columns if not c.is_outcome]
        for column in (c for c in inputs if np.isnan(rows[:, c.span]).any()):
            raise DataError(
                f"Outcomes cannot be simulated without column {column.name!r}, which the "
                "likelihood reads. Add it to the action set or to contexts=."
            )
        frame = to_frame(model.schema, model.draw_outcomes(self.thetas[0], rows, self._rng))
        return frame[[c.name for c in model.schema.flat_columns if c.is_outcome]]

    def best_reward(self, context: np.ndarray) -> float:
        """Return the reward of the best action that truly keeps the constraints."""
        if (key := context.tobytes()) not in self._best_rewards:
            here = self._report.within(context)
            best = here.best(self._experiment.optimizer, self._rng)
            self._best_rewards[key] = here.problem.rewards(self.thetas, one_row(best.action)).item()
        return self._best_rewards[key]

    def refutes(self, judge: Judge) -> bool:
        """Say whether a verdict is wrong."""
        contest, margin, ruling = judge.evidence.contest, judge.evidence.margin, judge.ruling
        if ruling.status not in ("winner", "equivalent"):
            return False
        contexts, groups = distinct(contest.rows, contest.context_cells)
        shares, truths = np.bincount(groups) / len(groups), contest.under(self.thetas).report
        reports = [truths.within(row) for row in contexts]
        rewards = np.vstack([each.problem.rewards(self.thetas) for each in reports])
        is_safe = np.vstack([each.is_safe() for each in reports])
        best = shares @ [self.best_reward(row) for row in contexts]
        if ruling.status == "equivalent":
            return bool(best - shares @ rewards[:, contest.baseline] > margin)
        is_personalized = ruling.leader == contest.personalized
        chosen = (
            np.arange(len(contexts)),
            contest.averages.choices if is_personalized else ruling.leader,
        )
        value = shares @ rewards[chosen]
        beaten = [each for each in ruling.beaten if is_safe[:, each].all()]
        is_beaten = bool((shares @ rewards[:, beaten] >= value).any())
        return is_beaten or not is_safe[chosen].all() or bool(best - value > margin)
