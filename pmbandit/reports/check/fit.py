"""Test an outcome's level and spread in groups of rows: by action, by context, and by both."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pmbandit.reports.check.findings import MEAN_TESTS, Finding, Profile
from pmbandit.reports.check.groupings import Grouping
from pmbandit.reports.check.residuals import Residuals
from pmbandit.reports.check.scores import Scores, scattered, two_sided
from pmbandit.wording import number

_MOST_SHOWN = 12


class _Worst(NamedTuple):
    p_value: float
    grouping: Grouping
    group: int


def fit_findings(residuals: Residuals, groupings: Sequence[Grouping]) -> Iterator[Finding]:
    name = residuals.name
    for test in MEAN_TESTS:
        if own := [each for each in groupings if each.test == test]:
            p_value, grouping, group = _worst(residuals.scores["level"], own, is_relative=False)
            rows, where = grouping.groups == group, grouping.where(group)
            symptom = f"For {where}, {name!r} {residuals.contrast(rows)} ({rows.sum():,} rows)."
            profile = group_profile(residuals, grouping, group)
            found = p_value, where, *residuals.means(rows), symptom, _remedy(grouping), profile
            yield Finding(test, name, *found, residuals.is_visibly_off(rows))

    singles = [each for each in groupings if each.test != "interaction" and each.count > 1]
    if singles and "spread" in residuals.scores:
        p_value, grouping, group = _worst(residuals.scores["spread"], singles, is_relative=True)
        rows, where = grouping.groups == group, grouping.where(group)
        observed = float(np.sqrt(np.mean((residuals.observed - residuals.expected)[rows] ** 2)))
        expected = float(np.sqrt(residuals.variance[rows].mean()))
        symptom = (
            f"For {where}, the sd of {name!r} about its predictions is {number(observed, 2)}, "
            f"where the model expects {number(expected, 2)}."
        )
        remedy = f"Let the noise's scale depend on the {grouping.across}."
        profile = group_profile(residuals, grouping, group)
        yield Finding(
            "uneven spread", name, p_value, where, observed, expected, symptom, remedy, profile
        )


def group_profile(residuals: Residuals, grouping: Grouping, wanted: int) -> Profile:
    """Show the groups with the most rows, and the one that is `wanted`."""
    sizes = np.bincount(grouping.groups)
    sizes[wanted] = len(grouping.groups)
    shown = np.sort(np.argsort(-sizes, kind="stable")[: min(_MOST_SHOWN, np.count_nonzero(sizes))])
    return residuals.profile(grouping.groups, grouping.label_of, grouping.across, shown)


def _worst(scores: Scores, groupings: Sequence[Grouping], *, is_relative: bool) -> _Worst:
    """Look in each grouping for one group that is far off, and for many that are a little off."""
    found = []
    for grouping in groupings:
        sums = scores.grouped(grouping.groups, grouping.count)
        is_filled = np.bincount(grouping.groups) > 0
        z = (sums.against_rest(sums.total()) if is_relative else sums).z()[is_filled]
        p_value = two_sided(z, len(z))
        if not is_relative:
            p_value = 2 * min(p_value, scattered(z))
        group = np.flatnonzero(is_filled).item(np.abs(z).argmax())
        found.append((p_value, -(z @ z), _Worst(p_value * len(groupings), grouping, group)))
    return min(found, key=lambda each: each[:2])[2]


def _remedy(grouping: Grouping) -> str:
    if grouping.test == "interaction":
        return f"Add an interaction between {grouping.across}."
    if grouping.is_numeric:
        return (
            f"Let the mean bend along {grouping.across}, with a further term or with "
            "pb.priors.gaussian_process."
        )
    return f"Give each {grouping.across} an effect of its own, under a wide enough prior."
