"""One trial of a plan: a real bandit, played against a known truth until its verdict."""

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
from pmbandit.evaluation.environments.kinds import draw_truth, require_simulable
from pmbandit.evaluation.environments.sources import ContextTable, for_trial
from pmbandit.evaluation.simulation.arguments import read_history
from pmbandit.model import CompiledModel
from pmbandit.optimizers.scores import one_row
from pmbandit.problem import Problem, Problems, posed_once_each
from pmbandit.reports.contexts import distinct
from pmbandit.reports.experiment import Experiment
from pmbandit.reports.summaries import Report
from pmbandit.reports.verdict.judge import Judge
from pmbandit.rows.reader import to_frame

_SHARED_DRAWS = 200
"""A larger batch shares this many posterior draws."""
_TIME = "time of the outcome"
_LAUNCH = datetime(2030, 1, 7, tzinfo=UTC)


class Trial(NamedTuple):
    status: str
    periods: int
    action: Mapping[str, Any] | None
    wrong: bool
    regret: float


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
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

    def play(self, seed: np.random.SeedSequence) -> Trial:
        world_seed, bandit_seed = seed.spawn(2)
        rng, now, regret = np.random.default_rng(world_seed), _LAUNCH, 0.0
        bandit = Bandit(
            self.model, self.actions, **self.options, clock=lambda: now, random_seed=bandit_seed
        )
        experiment = bandit._experiment()
        world = _World(experiment, self._theta(experiment.problems, rng), rng)
        with warnings.catch_warnings():
            for category in (ModelWarning, DataWarning, ConstraintWarning):  # The statuses tell.
                warnings.simplefilter("ignore", category)
            for period in range(1, self.periods + 1):
                regret += self._play_period(bandit, world, now, rng)
                now = _LAUNCH + period * self.interval
                world.tell_what_has_come(bandit, now)
                experiment = bandit._experiment()
                check = bandit._watch.current(experiment)
                judge = Judge.of(experiment, check, self.baseline, margin=self.margin)
                if judge.ruling.status in ("winner", "equivalent"):
                    break
        verdict = judge.verdict()
        action = verdict.action and dict(verdict.action)
        return Trial(verdict.status, period, action, world.refutes(judge), regret)

    def _theta(self, problems: Problems, rng: np.random.Generator) -> np.ndarray:
        if self.truth is not None:
            return self.model.layout.pack(for_trial(self.truth, rng))
        table, history = self.contexts, read_history(self.model, self.options.get("history"))
        contexts: Any = map(table.row, range(table.length)) if table else [None]
        return draw_truth(self.model, history, (problems(each).scope for each in contexts), rng)[0]

    def _play_period(
        self, bandit: Bandit, world: "_World", now: datetime, rng: np.random.Generator
    ) -> float:
        """Make a batch of decisions, set their outcomes going, and return their regret."""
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
        world.respond(bandit, np.array([decision.id for decision in decisions]), rows, now)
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
        self._awaited: list[pd.DataFrame] = []
        """Outcomes that come in a later step of their deadline, each with its id and time."""

    def respond(self, bandit: Bandit, ids: np.ndarray, rows: np.ndarray, now: datetime) -> None:
        """Draw some decisions' outcomes, and tell those that no step of a deadline delays."""
        model, hazards = self._experiment.model, self._experiment.state.counting.hazards
        if len(hazards) > 1:
            raise DataError("A plan can time outcomes by the steps of only one deadline.")
        rows = hazards[0].at_each_step(rows) if hazards else rows
        require_simulable(model, rows)
        rows = model.draw_outcomes(self.thetas[0], rows, self._rng)
        if hazards:
            rows, steps = hazards[0].first_outcomes(rows)
        frame = to_frame(model.schema, rows)
        frame = frame[[c.name for c in model.schema.flat_columns if c.is_outcome]]
        for wait in hazards[0].waits if hazards else ():
            seconds = (steps[:, wait.place] - 0.5) * hazards[0].steps.seconds
            times = now + pd.to_timedelta(seconds, unit="s")
            table = frame.pop(wait.column.name).to_frame().assign(id=ids, **{_TIME: times})
            self._awaited.append(table[(rows[:, wait.column.span] != wait.default).any(axis=1)])
        if not frame.columns.empty:
            bandit.tell_batch(ids, frame)

    def tell_what_has_come(self, bandit: Bandit, now: datetime) -> None:
        if self._awaited:
            table = pd.concat(self._awaited, ignore_index=True)
            bandit.tell_table(table[table[_TIME] <= now], at=_TIME)
            self._awaited = [table[table[_TIME] > now]]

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
