"""The two ways in which an experiment can be settled: by the model, and within periods."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.reports.check.findings import Check
from pmbandit.reports.chronology import Chronology
from pmbandit.reports.verdict import boundaries
from pmbandit.reports.verdict.contest import Contest
from pmbandit.reports.verdict.payoffs import Payoffs
from pmbandit.reports.verdict.periods import Difference, Periods

SMALL_LOSS = 0.05
"""Rivals that are not beaten may together be expected to cost this share of the winner's lift."""
_SURE, _SURE_Z = 0.99, 2.33
"""The chance with which equivalent actions are within the margin, and its Normal deviate."""
CLEAR = 2.0
"""A second look at a lead that has already crossed its boundary needs only this deviate."""
_HINT_OF_TREND, _LEAST_FOR_TOTALS = 1.3, 2.6
"""Both are Normal deviates."""
_LEAST_VISIBLE_SHARE = 0.25
"""That of two actions which are played one after the other."""
_FEWEST = 10
"""A rival with fewer rows is judged by what the model knows of other actions."""


class Conclusion(NamedTuple):
    status: Literal["winner", "equivalent"]
    leader: int
    beaten: Sequence[int]
    """The candidates that the leader must be ahead of."""
    is_within_periods: bool


@dataclass(frozen=True, eq=False)
class Evidence:
    """A contest, and the rows that bear on it."""

    contest: Contest
    chronology: Chronology
    payoffs: Payoffs | None
    check: Check
    margin: float
    """The largest difference in reward that does not matter."""
    in_any_context: bool
    verdict_count: int = 1
    """How many verdicts are read side by side."""

    @cached_property
    def periods(self) -> Periods | None:
        """None unless the actions repeat, and the outcomes show what each row earned."""
        if self.payoffs is None or not self.contest.is_table or not len(self.chronology.rows):
            return None
        chronology, payoffs = self.chronology, self.payoffs
        if chronology.hazards:  # Most rows are steps, which show no payoff.
            if not (is_shown := ~np.isnan(payoffs.values)).any():
                return None
            values, weights = payoffs.values[is_shown], payoffs.weights[is_shown]
            chronology = chronology.taken(is_shown)
            payoffs = payoffs._replace(values=values, weights=weights)
        return Periods(self.contest, chronology, payoffs, in_any_context=self.in_any_context)

    def rivals(self, leader: int) -> list[int]:
        """Return the other contenders, the best by the model first."""
        contest = self.contest
        order = np.argsort(-contest.scores[:, contest.contenders].mean(axis=0), kind="stable")
        return [each for each in contest.contenders[order].tolist() if each != leader]

    def alternatives(self, leader: int) -> float:
        """Count roughly the ways in which a search could have fitted this leader to noise."""
        contest, freedom = self.contest, 0
        if leader == contest.personalized or not contest.is_table:
            contexts = len(contest.averages.contexts) if leader == contest.personalized else 1
            cells = 1 if contest.is_table else int(contest.offered.is_filled.sum()) + 1
            freedom = min(contexts * cells, contest.report.thetas.shape[1], 500)
        return self.verdict_count * 2.0**freedom

    def lead(self, leader: int, rival: int, is_within_periods: bool) -> float:
        if is_within_periods and self.periods:
            return self.periods.difference(leader, rival).z
        return self.model_lead(leader, rival)

    def model_lead(self, leader: int, rival: int) -> float:
        """Return the posterior's lead as a Normal deviate."""
        gaps = self.contest.scores[:, leader] - self.contest.scores[:, rival]
        if not np.ptp(gaps):
            return math.copysign(math.inf, gaps[0]) if gaps[0] else 0.0
        z, chance = float(gaps.mean() / gaps.std()), np.mean(gaps > 0)
        if chance == 1:  # A long tail on the leader's side widens the sd, and is no risk.
            middle = np.median(gaps)
            reach = -scipy.special.ndtri(1 / (len(gaps) + 1))
            return max(z, float(reach * middle / max(middle - gaps.min(), 1e-300)))
        return z if chance >= 0.98 else min(z, float(scipy.special.ndtri(chance)))

    def drift_allowance(self, leader: int, rival: int) -> float:
        """Return how much of a lead, in sds, a trend too faint to fail the check may explain.

        A trend favours the action whose rows are later. Where there is a hint of one, it is taken
        to be as steep as the data allow.
        """
        trends, coupling, is_signed = [*self.check.trends.values()], 0.5, False
        visible_share = 1.0
        if self.contest.is_table and leader != self.contest.personalized:
            ours, theirs = (self.weights * (self.played == each) for each in (leader, rival))
            if ours.any() and theirs.any():
                times, visible_share = self._times, self._visible_share_of_trend
                gap = np.average(times, weights=ours) - np.average(times, weights=theirs)
                time_spread = visible_share * self.weights.sum() / 12  # The times are uniform.
                coupling = gap * math.sqrt(self._precision(leader, rival) / time_spread)
                is_signed = bool(self.payoffs and self.payoffs.direction)
        trend = max(map(abs, trends), default=0.0)
        if self.payoffs and is_signed:
            direction = self.payoffs.direction * self.contest.report.sign * np.sign(coupling)
            trend = direction * self.check.trends.get(self.payoffs.outcomes[0].name, 0.0)
        trend /= math.sqrt(visible_share)
        return abs(coupling) * (trend + CLEAR if trend > _HINT_OF_TREND else max(trend, 0))

    @cached_property
    def _times(self) -> np.ndarray:
        """Each row's place in the experiment, from 0 to 1."""
        return self.weights.cumsum() / self.weights.sum()

    @cached_property
    def _visible_share_of_trend(self) -> float:
        """The share of the variance of time that lies within actions.

        The model takes the rest of a trend for differences between actions, so the check's
        residuals do not show it.
        """
        groups = self.played + 1
        totals, sizes = (np.bincount(groups, self.weights * each) for each in (self._times, 1))
        deviations = self._times - totals[groups] / np.maximum(sizes[groups], 1e-300)
        share = 12 * float(np.average(deviations**2, weights=self.weights))
        return min(max(share, _LEAST_VISIBLE_SHARE), 1.0)

    @cached_property
    def played(self) -> np.ndarray:
        """The candidate of each row, or -1."""
        return self.contest.table.positions(self.chronology.rows)

    @cached_property
    def weights(self) -> np.ndarray:
        """The number of trials that each row stands for."""
        return self.payoffs.weights if self.payoffs else np.ones(len(self.played))

    def _precision(self, first: int, second: int) -> float:
        """Return that of the plain difference of two actions' means, as a `Difference` has it."""
        sizes = [self.weights[self.played == each].sum() for each in (first, second)]
        return math.prod(sizes) / sum(sizes) if all(sizes) else 0.0

    def has_joined_late(self, leader: int, rival: int) -> bool:
        """Say whether the leader was nearly absent while the rival got the first half of its rows.

        The check cannot see a shift of all actions at about that time, since the model takes it for
        the leader's own merit.
        """
        if leader == self.contest.personalized:
            choices = np.unique(self.contest.averages.choices).tolist()
            return any(self.has_joined_late(each, rival) for each in choices)
        theirs = np.flatnonzero(self.played == rival)
        if self.periods is None or len(theirs) < _FEWEST:
            return False
        if np.sum(self.played[: theirs[len(theirs) // 2]] == leader) >= 0.1 * len(theirs):
            return False
        # A table that lists one action's rows and then the other's is not in the order of time.
        is_listed = not self.chronology.has_true_times
        return not (is_listed and self.periods.difference(leader, rival).block_count <= 1)

    def _holds_concurrently(self, leader: int, rival: int, boundary: float) -> bool:
        """Where drift could escape the check, ask for the lead within periods too.

        That is so for a late joiner, and for totals, which give the check few rows to go by.
        """
        if self.periods is None:
            return True
        has_joined_late = self.has_joined_late(leader, rival)
        if not self.periods.payoffs.are_totals or leader == self.contest.personalized:
            return not has_joined_late or self.periods.difference(leader, rival).z >= boundary
        precision, gap = self._precision(leader, rival), self.periods.difference(leader, rival)
        if not gap.precision:
            return not has_joined_late
        # A few totals cannot show their own noise, so the posterior's sd is scaled to their size.
        spread = np.std(self.contest.scores[:, leader] - self.contest.scores[:, rival])
        return gap.estimate >= _LEAST_FOR_TOTALS * spread * math.sqrt(precision / gap.precision)

    def untried_gains(self, leader: int) -> np.ndarray:
        """Return by action what it may add, if it is a rival that the guardrails keep untried."""
        contest, gains = self.contest, np.zeros(self.contest.table.count)
        untried = contest.contenders[~contest.averages.is_rival[contest.contenders]]
        gaps = np.maximum(contest.scores[:, untried] - contest.scores[:, [leader]], 0)
        gains[untried] = np.mean(gaps * contest.averages.is_safe[:, untried], axis=0)
        return gains

    def winner_by_model(self, leader: int) -> Conclusion | None:
        """The leader must beat every rival, or beat the baseline and risk little to the others."""
        contest, rivals = self.contest, self.rivals(leader)

        def beats(rival: int, alternatives: float) -> bool:
            lead = self.model_lead(leader, rival)
            boundary = boundaries.by_model(len(self.chronology.rows), alternatives)
            return (
                lead >= boundary
                and lead - self.drift_allowance(leader, rival) >= boundary
                and self._holds_concurrently(leader, rival, boundary)
            )

        alternatives, baseline = self.alternatives(leader), contest.baseline
        loss = contest.averages.losses[leader] + self.untried_gains(leader).sum()
        if leader == contest.personalized or not contest.is_table:
            if baseline not in contest.contenders and loss <= self.margin:
                return Conclusion("winner", leader, [], is_within_periods=False)
        elif all(beats(rival, alternatives) for rival in rivals):
            return Conclusion("winner", leader, rivals, is_within_periods=False)
        if baseline not in rivals:
            return None
        lift = np.mean(contest.scores[:, leader] - contest.scores[:, baseline])
        choices = len(rivals) if contest.is_table else 1
        if loss <= SMALL_LOSS * lift and beats(baseline, alternatives * choices):
            return Conclusion("winner", leader, [baseline], is_within_periods=False)
        return None

    def equivalence_by_model(self) -> Conclusion | None:
        """Nothing may beat the baseline by the margin, and some rival must be that near it."""
        contest, baseline = self.contest, self.contest.baseline
        others = [*self.rivals(baseline), contest.personalized]
        gaps = contest.scores[:, others] - contest.scores[:, [baseline]]
        is_safe = contest.averages.is_safe[:, others]
        is_unbeaten = np.mean(np.all((gaps <= self.margin) | ~is_safe, axis=1)) >= _SURE
        has_equal = (np.mean(gaps[:, :-1] >= -self.margin, axis=0) >= _SURE).any()
        if not (is_unbeaten and has_equal):
            return None
        return Conclusion("equivalent", contest.best_single, [], is_within_periods=False)

    def leader_within_periods(self) -> int:
        """Start from the model's leader, and move to any action that is ahead of it."""
        leader, periods = self.contest.leader, self.periods
        if periods is None or leader == self.contest.personalized:
            return leader
        for _ in range(3):
            leads = {each: periods.difference(each, leader).z for each in self.rivals(leader)}
            if max(leads.values(), default=0) <= 0:
                break
            leader = max(leads, key=leads.__getitem__)
        return leader

    def winner_within_periods(self, leader: int) -> Conclusion | None:
        """The leader must beat every rival, or the baseline with no other rival far ahead."""
        periods, rivals, baseline = self.periods, self.rivals(leader), self.contest.baseline
        if periods is None or not rivals:
            return None
        alternatives = self.alternatives(leader)
        if all(self._beats_within(periods, leader, rival, alternatives) for rival in rivals):
            return Conclusion("winner", leader, rivals, is_within_periods=True)
        if baseline in rivals and self._beats_within(
            periods, leader, baseline, alternatives * len(rivals)
        ):
            lift = periods.difference(leader, baseline).estimate
            others = (periods.difference(leader, each) for each in rivals if each != baseline)
            if all(_expected_loss(each) <= SMALL_LOSS * lift / len(rivals) for each in others):
                return Conclusion("winner", leader, [baseline], is_within_periods=True)
        return None

    def _beats_within(self, periods: Periods, leader: int, rival: int, alternatives: float) -> bool:
        """The lead must cross its boundary, still hold lately, and not be reversed in a context."""
        whole = periods.difference(leader, rival)
        if whole.z < boundaries.within_periods(whole.information, alternatives):
            return False
        recent = periods.recent_difference(leader, rival)
        has_changed = any(each.test in ("period", "changed action") for each in self.check.failures)
        has_faded = recent.estimate + CLEAR * recent.error < whole.estimate
        is_current = recent.z >= CLEAR or not (has_faded or (has_changed and recent.z < 1))
        return is_current and periods.worst_context(leader, rival) > -2.5

    def equivalence_within_periods(self) -> Conclusion | None:
        periods, baseline = self.periods, self.contest.baseline
        if periods is None or any(each.test == "changed action" for each in self.check.failures):
            return None
        has_equal = False
        for rival in self.rivals(baseline):
            gap = periods.difference(rival, baseline)
            is_crossed = periods.worst_context(baseline, rival) <= -2.5
            if is_crossed or gap.estimate + _SURE_Z * gap.error > self.margin:
                return None
            has_equal |= gap.estimate - _SURE_Z * gap.error >= -self.margin
        return (
            Conclusion("equivalent", self.contest.best_single, [], is_within_periods=True)
            if has_equal
            else None
        )


def _expected_loss(lead: Difference) -> float:
    """Return the mean shortfall of the leader, if its lead is Normal."""
    if math.isinf(lead.error):
        return math.inf
    density = math.exp(-(lead.z**2) / 2) / math.sqrt(2 * math.pi)
    return lead.error * (density - lead.z * float(scipy.special.ndtr(-lead.z)))
