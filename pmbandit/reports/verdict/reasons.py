"""The sentences of a verdict."""

import numpy as np

from pmbandit.reports.verdict.contest import SURELY_SAFE, Contest
from pmbandit.reports.verdict.evidence import Conclusion, Evidence
from pmbandit.wording import chance, number, percent, quoted

_MANY_ROWS = 500
_STARVED = 0.8
"""An action is starved if its share of the latest quarter of the rows is below this much of the
floor that would be advised."""


def _name(contest: Contest, candidate: int) -> str:
    if candidate == contest.personalized:
        return "An action for each context"
    return quoted(contest.name(candidate))


def nothing_to_judge(evidence: Evidence) -> str:
    contest = evidence.contest
    if not len(evidence.chronology.rows):
        return "No outcome counts yet."
    if contest.offered.set.several:
        return (
            "Each decision takes several rows, and a verdict compares single actions. Pass a "
            "table of them as actions=."
        )
    if contest.is_table and contest.is_listed.sum() == 1 == len(np.unique(contest.table.firsts)):
        return "There is only one action, and so nothing to compare it with."
    return ""


def settled(evidence: Evidence, conclusion: Conclusion) -> str:
    contest, leader = evidence.contest, conclusion.leader
    name, baseline = _name(contest, leader), _name(contest, contest.baseline)
    allowed = " that may keep the guardrails" if contest.report.constraints else ""
    if conclusion.status == "equivalent":
        text = (
            f"No action{allowed} beats {baseline} by as much as {number(evidence.margin, 2)} a "
            "decision, which is taken as the least difference that matters."
        )
    elif len(conclusion.beaten) == len(evidence.rivals(leader)) or not conclusion.beaten:
        text = f"{name} is better than every other action{allowed}."
    else:
        text = f"{name} is better than {baseline}, and no other action is likely to add much."
    if contest.baseline not in evidence.played:
        text += f" {baseline} has no rows, so what it would earn is the model's extrapolation."
    if evidence.check.passed:
        return text
    return (
        f"{text} That holds among decisions made at the same time, which needs no model. The model "
        f"itself does not fit the data. {evidence.check.faults[0]}"
    )


def distrust(
    evidence: Evidence, leader: int, sampler_doubt: str | None, trusts_guardrails: bool
) -> str:
    if evidence.check.passed:
        return f"The draws may not follow the posterior. {sampler_doubt}"
    text = f"The model does not fit the data. {evidence.check.faults[0]}"
    if not trusts_guardrails:
        return f"{text} Until then, it cannot show that any action keeps the guardrails."
    periods, rivals = evidence.periods, evidence.rivals(leader)[:1]
    if periods is None or not any(periods.difference(leader, each).block_count for each in rivals):
        return text
    return (
        f"{text} Comparing decisions made at the same time does not settle things yet. It needs no "
        "model, so more rows may settle them even if the model stays as it is."
    )


def unsettled(evidence: Evidence, leader: int) -> str:
    contest, name = evidence.contest, _name(evidence.contest, leader)
    outcomes = evidence.chronology.rows[:, evidence.chronology.schema.is_outcome]
    if len(outcomes) >= _MANY_ROWS and (outcomes == outcomes[0]).all():
        return f"All {len(outcomes):,} outcomes are the same. Check that they are reported rightly."
    if not len(contest.contenders) and not contest.averages.is_allowed[leader]:
        return "Every action is all but sure to break a guardrail. Add a safer one, or loosen it."
    if not contest.is_surely_safe[leader]:
        lead = "leads" if contest.averages.is_allowed[leader] else "is the likeliest to be safe"
        return (
            f"{name} {lead}, but its chance of keeping the guardrails is "
            f"{chance(contest.chances_safe[leader])}, and a winner needs {percent(SURELY_SAFE)}."
        )
    rivals, untried = evidence.rivals(leader), evidence.untried_gains(leader)
    closest = min(rivals, key=lambda each: evidence.model_lead(leader, each), default=None)
    if untried.sum() > contest.averages.losses[leader]:
        rival = int(untried.argmax())
        return (
            f"{name} leads, but {_may_earn_more(contest, rival)} They keep it from being tried, so "
            "to judge the rest, leave it out of actions=."
        )
    if closest is None or not contest.is_table or leader == contest.personalized:
        return f"{name} leads, but more rows may show that another choice is better."
    if not contest.is_surely_safe[closest] and evidence.model_lead(leader, closest) < 0:
        return f"{name} leads, but {_may_earn_more(contest, closest)}"
    if late := [each for each in rivals[:10] if evidence.has_joined_late(leader, each)]:
        return (
            f"{name} leads, but it got its rows later than {_name(contest, late[0])} did, and "
            "decisions made at the same time do not bear its lead out yet."
        )
    return f"{name} leads, but its lead over {_name(contest, closest)} could still be chance."


def _may_earn_more(contest: Contest, rival: int) -> str:
    return (
        f"{_name(contest, rival)} may earn more, and its chance of keeping the guardrails is "
        f"{chance(contest.chances_safe[rival])}."
    )


def starvation(evidence: Evidence, leader: int) -> str:
    """Advise a floor, if the rival that stands in the leader's way is hardly played any more."""
    contest = evidence.contest
    if not contest.is_table or leader == contest.personalized:
        return ""
    count = max(len(evidence.played) // 4, 1)
    played, weights = evidence.played[-count:], evidence.weights[-count:]
    shares = np.bincount(played + 1, weights, contest.table.count + 1)[1:] / weights.sum()
    rivals = [each for each in evidence.rivals(leader) if contest.is_surely_safe[each]]
    floor = min(0.1, 0.5 / (len(rivals) + 1))
    starved = [each for each in [leader, *rivals] if shares[each] < _STARVED * floor]
    if (
        not (starved and rivals and contest.is_surely_safe[leader])
        or weights.sum() < 25
        or (leader not in starved and rivals[0] not in starved)
    ):
        return ""
    rival = starved[0]
    return (
        f" {_name(contest, rival)} got only {percent(shares[rival])} of the latest traffic, so "
        f"waiting adds little. A floor, such as floor={floor:.2g}, would settle things sooner."
    )
