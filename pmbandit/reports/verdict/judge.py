"""Weigh the evidence, and give the verdict with its reason."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy  # It loads each subpackage at first use.

from pmbandit.decision import ReadOnly
from pmbandit.errors import DataError
from pmbandit.notebook import card, frame, labelled
from pmbandit.options import require_number, require_rate
from pmbandit.reports.check.findings import Check
from pmbandit.reports.contexts import segments_of
from pmbandit.reports.experiment import Experiment
from pmbandit.reports.verdict import reasons
from pmbandit.reports.verdict.contest import Contest
from pmbandit.reports.verdict.delays import Reading, other_readings
from pmbandit.reports.verdict.evidence import CLEAR, Conclusion, Evidence
from pmbandit.reports.verdict.payoffs import Payoffs, payoffs_of
from pmbandit.rules.safety.constraints import quantity_bounded
from pmbandit.wording import interval, listing

Status = Literal["winner", "equivalent", "undecided", "unreliable"]

FEWEST_DRAWS = 2000
"""With fewer, Monte Carlo error alone would carry some leads over the boundary."""
_MOST_SEGMENTS, _MOST_RIVALS = 100, 10
_REVERSED = -0.5
"""A lead is said to be reversed if another reading puts it below this many sds."""


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """Whether to stop an experiment: the result of `Bandit.verdict`.

    Attributes
    ----------
    status
        ``"winner"``: stop, and use `action`. ``"equivalent"``: stop, since no action beats the
        baseline by enough to matter. ``"undecided"``: keep running. ``"unreliable"``: a fault in
        the model or in the data could reverse any answer, so do not stop: `reason` says what to do.
    action
        The leader, as in a `Decision`, whatever the status. It is None if what leads is to give
        each context its own action, which `Bandit.recommend` then finds.
    reason
        Why, and what would settle things.
    lift, lower, upper
        The leader's reward less the baseline's, with an interval. If the check has failed, they
        are measured within periods, or else are NaN.
    segments
        With ``by=``, a mapping from each segment to its own verdict.
    """

    status: Status
    action: Mapping[str, Any] | None
    reason: str
    lift: float
    lower: float
    upper: float
    segments: Mapping[Any, "Verdict"] = field(default_factory=dict)

    def __repr__(self) -> str:
        lines = [f"{name}: {verdict!r}" for name, verdict in self.segments.items()]
        return "\n".join([f"{self.status.capitalize()}. {self.reason}", *lines])

    def _repr_html_(self) -> str:
        parts = [labelled(self._facts())]
        if self.segments:
            by_segment = {str(name): verdict._facts() for name, verdict in self.segments.items()}
            parts.append(frame(pd.DataFrame(by_segment).T.fillna("")))
        return card("Verdict", *parts)

    def _facts(self) -> dict[str, str | None]:
        has_lift = not np.isnan(self.lift)
        return {
            "status": self.status,
            "leader": listing(self.action) if self.action else "each context's own action",
            "lift": interval(self.lift, self.lower, self.upper) if has_lift else None,
            "reason": self.reason,
        }


class Ruling(NamedTuple):
    status: Status
    leader: int
    reason: str
    beaten: Sequence[int] = ()
    """The candidates that a winner is said to beat."""


class Lift(NamedTuple):
    """A candidate's reward less the baseline's, and the same as a share of a positive baseline."""

    lift: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    relative_lift: float = np.nan
    relative_lower: float = np.nan
    relative_upper: float = np.nan


@dataclass(frozen=True, eq=False)
class Judge:
    experiment: Experiment
    evidence: Evidence
    readings: Sequence[Reading]
    segments: pd.DataFrame
    """The values of ``by=`` for each of the contest's contexts."""
    probability: float
    is_margin_given: bool

    @classmethod
    def of(
        cls,
        experiment: Experiment,
        check: Check,
        baseline: Any,
        contexts: Any = None,
        *,
        by: Any = None,
        actions: Any = None,
        quantity: Any = None,
        minimize: bool = False,
        margin: float | None = None,
        draws: int = FEWEST_DRAWS,
        probability: float = 0.9,
    ) -> "Judge":
        """Read the arguments of `Bandit.verdict`."""
        require_rate("probability", probability)
        given = None if margin is None else require_number("margin", margin)
        draws = max(draws, FEWEST_DRAWS) if isinstance(draws, int) and draws > 0 else draws
        population = experiment.population(contexts, actions, quantity, minimize, draws)
        problem, chronology = population.report.problem, experiment.chronology
        segments = segments_of(by, contexts, population.rows, problem.actions)
        contest = Contest.of(experiment, population, baseline)
        payoffs = payoffs_of(problem.model, problem.reward, chronology, contest.report.thetas)
        margin = given or _default_margin(contest, payoffs)
        evidence = Evidence(contest, chronology, payoffs, check, margin, contexts is None)
        segments = segments.iloc[contest.kept].reset_index(drop=True)
        readings = other_readings(experiment)
        return cls(experiment, evidence, readings, segments, probability, given is not None)

    def among(self, is_wanted: np.ndarray, verdict_count: int) -> "Judge":
        """Return the judge of one of several segments."""
        contest = self.evidence.contest.among(is_wanted)
        margin = self.evidence.margin
        margin = margin if self.is_margin_given else _default_margin(contest, self.evidence.payoffs)
        evidence = replace(
            self.evidence,
            contest=contest,
            margin=margin,
            in_any_context=False,
            verdict_count=verdict_count,
        )
        return replace(self, evidence=evidence, segments=pd.DataFrame())

    def verdict(self) -> Verdict:
        contest, (status, leader, reason, _) = self.evidence.contest, self.ruling
        action = None
        if leader != contest.personalized:
            table: Any = contest.table.set
            action = ReadOnly(table.row(leader).action)
        lift = self.lift(leader)
        return Verdict(
            status, action, reason, lift.lift, lift.lower, lift.upper, self._by_segment()
        )

    def _by_segment(self) -> dict[Any, Verdict]:
        names = [*self.segments]
        if not names:
            return {}
        keys = names if len(names) > 1 else names[0]
        groups = self.segments.groupby(keys, dropna=False, observed=True).indices
        if len(groups) > _MOST_SEGMENTS:
            raise DataError(
                f"by= gives {len(groups):,} segments, and the limit is {_MOST_SEGMENTS}. Use a "
                "column with fewer values."
            )
        return {name: self.among(rows, len(groups)).verdict() for name, rows in groups.items()}

    @property
    def trusts_model(self) -> bool:
        is_biased = any(reading.is_evident for reading in self.readings)
        return self.evidence.check.passed and not is_biased and not self.experiment.draws.doubt

    @cached_property
    def is_within_periods(self) -> bool:
        """Whether lifts are measured within periods, since the model's may be biased."""
        trend = max(map(abs, self.evidence.check.trends.values()), default=0)
        return self.evidence.periods is not None and (not self.trusts_model or trend > 2.58)

    def lift(self, candidate: int) -> Lift:
        evidence, baseline = self.evidence, self.evidence.contest.baseline
        if candidate == baseline:
            return Lift(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        if not (self.is_within_periods and evidence.periods):
            line = self.table.iloc[candidate]
            return Lift(*line[[*Lift._fields]].tolist()) if self.trusts_model else Lift()
        gap = evidence.periods.difference(candidate, baseline)
        if np.isinf(gap.error):
            return Lift()
        reaches = scipy.special.ndtri((1 + self.probability) / 2) * gap.error * np.array([0, -1, 1])
        lift = evidence.contest.report.sign * gap.estimate
        own, theirs = gap.reference + lift, gap.reference
        if min(own, theirs) <= 2 * gap.error:  # A share of something near 0 means nothing.
            return Lift(*(lift + reaches).tolist())
        scale = np.sqrt((1 - gap.reference_share) / own**2 + gap.reference_share / theirs**2)
        shares = own / theirs * np.exp(scale * reaches) - 1  # The delta method, on the log scale.
        return Lift(*(lift + reaches).tolist(), *shares.tolist())

    @cached_property
    def table(self) -> pd.DataFrame:
        """What the model says of each candidate, as in `Bandit.compare`."""
        contest = self.evidence.contest
        return contest.averages.table(contest.baseline, self.probability)

    @cached_property
    def ruling(self) -> Ruling:
        evidence, contest = self.evidence, self.evidence.contest
        if obstacle := reasons.nothing_to_judge(evidence):
            return Ruling("undecided", contest.leader, obstacle)
        leader = contest.leader if self.trusts_model else evidence.leader_within_periods()
        conclusion = self._conclusion(leader)
        leader = conclusion.leader if conclusion else leader
        for reading in self.readings:
            if doubt := self._doubt_from(reading, leader, conclusion):
                return Ruling("unreliable", leader, doubt)
        if conclusion:
            reason = reasons.settled(evidence, conclusion)
            return Ruling(conclusion.status, leader, reason, conclusion.beaten)
        advice = reasons.starvation(evidence, leader)
        if not self.trusts_model:
            doubt = reasons.distrust(
                evidence, leader, self.experiment.draws.doubt, self._trusts_guardrails
            )
            return Ruling("unreliable", leader, f"{doubt}{advice}")
        return Ruling("undecided", leader, f"{reasons.unsettled(evidence, leader)}{advice}")

    def _conclusion(self, leader: int) -> Conclusion | None:
        """Only an action that surely keeps the guardrails can win, even if another leads."""
        evidence, contest = self.evidence, self.evidence.contest
        if not self._trusts_guardrails:
            return None
        is_sure = contest.is_surely_safe
        if not is_sure[leader] and (is_sure[:-1] & contest.is_listed).any():
            leader = contest.best_among(is_sure[:-1] & contest.is_listed)
        winner = equivalence = None
        if is_sure[leader]:
            winner = evidence.winner_by_model(leader) if self.trusts_model else None
            winner = winner or evidence.winner_within_periods(leader)
        if is_sure[contest.baseline] and (winner is None or self.is_margin_given):
            equivalence = (
                evidence.equivalence_by_model()
                if self.trusts_model
                else evidence.equivalence_within_periods()
            )
        if equivalence and not is_sure[equivalence.leader]:
            equivalence = equivalence._replace(leader=contest.baseline)
        return equivalence or winner

    @cached_property
    def _trusts_guardrails(self) -> bool:
        """The model judges safety, so its faults must lie in outcomes that no guardrail is on."""
        report, failures = self.evidence.contest.report, self.evidence.check.failures
        if self.trusts_model or not report.constraints:
            return True
        if self.experiment.draws.doubt or any(each.test == "prior" for each in failures):
            return False
        model, chronology = self.experiment.model, self.evidence.chronology
        faulty = {each.subject for each in failures}
        for constraint in report.constraints:
            shown = payoffs_of(
                model, quantity_bounded(model, constraint), chronology, report.thetas
            )
            if shown is None or faulty & {outcome.name for outcome in shown.outcomes}:
                return False
        return True

    def _doubt_from(self, reading: Reading, leader: int, conclusion: Conclusion | None) -> str:
        """Say how another reading of the log undoes the conclusion or the lead, if it does."""
        evidence = self.evidence
        if conclusion:
            rivals, is_within = conclusion.beaten, conclusion.is_within_periods
        else:  # A lead that is slight anyway cannot be said to be reversed.
            closest, is_within = evidence.rivals(leader)[:_MOST_RIVALS], self.is_within_periods
            rivals = [each for each in closest if evidence.model_lead(leader, each) > 1]
        other = reading.evidence(evidence) if conclusion or rivals else None
        leads = [other.lead(leader, each, is_within) for each in rivals] if other else []
        if conclusion:
            is_in_doubt = not _survives(conclusion, other, leads)
        else:  # Outstanding zeros are the likelier cause of whatever the check has found.
            is_in_doubt = reading.is_about_zeros and not self.trusts_model
        if min(leads, default=0) < _REVERSED:
            return reading.warning("reverse")
        return reading.warning("could reverse") if is_in_doubt else ""


def _survives(conclusion: Conclusion, other: Evidence | None, leads: Sequence[float]) -> bool:
    if other is None or not other.contest.chances_safe[conclusion.leader] >= 0.95:
        return False
    if conclusion.status == "equivalent":
        wider = replace(other, margin=1.5 * other.margin)
        return bool(wider.equivalence_by_model() or wider.equivalence_within_periods())
    return min(leads, default=CLEAR) >= CLEAR


def _default_margin(contest: Contest, payoffs: Payoffs | None) -> float:
    """Return 5% of the baseline's reward, but at most a tenth of the sd of what a row earns."""
    size = abs(float(np.median(contest.scores[:, contest.baseline])))
    if payoffs is None or (is_known := ~np.isnan(payoffs.values)).sum() < 2:
        return 0.02 * size
    values, weights = payoffs.values[is_known], payoffs.weights[is_known]
    spread = np.sqrt(np.mean(weights * (values - np.average(values, weights=weights)) ** 2))
    # Where payoffs have both signs, a baseline near 0 would leave no margin at all.
    least = 0.02 * spread if values.min() < 0 < values.max() else 0
    return max(min(0.05 * size, 0.1 * spread), least)
