"""The report's picture of the model's check: observed beside predicted."""

from typing import Any

import numpy as np

from pmbandit.reports.check.findings import Check, Profile
from pmbandit.reports.page.charts import axis_ticks
from pmbandit.wording import number

_MOST_OUTCOMES, _MOST_LINES = 3, 8


def fit_by_outcome(check: Check) -> list[dict[str, Any]]:
    """Return for each outcome a table by action, and a chart over time."""
    profiles = {(each.test, each.subject): each.profile for each in check.findings}
    failed = [each.subject for each in check.failures if each.subject in check.trends]
    found = []
    for name in [*dict.fromkeys([*failed, *check.trends])][:_MOST_OUTCOMES]:
        by_action, over_time = profiles.get(("action", name)), profiles.get(("trend", name))
        found.append(
            {
                "name": name,
                "across": by_action and by_action.across,
                "lines": _lines(by_action) if by_action else [],
                "chart": over_time and _chart(over_time),
            }
        )
    return found


def _lines(profile: Profile) -> list[dict[str, Any]]:
    """Keep the groups that fit worst, if there are many."""
    kept = np.sort(np.argsort(~profile.is_outside, kind="stable")[:_MOST_LINES])
    return [
        {
            "label": profile.labels[at].removeprefix("“").removesuffix("”"),
            "observed": profile.observed[at],
            "expected": profile.expected[at],
            "digits": 2
            if profile.upper[at] - profile.lower[at] > abs(profile.expected[at]) / 5
            else 3,
            "has_expected": not np.isnan(profile.expected[at]),
            "is_outside": profile.is_outside[at],
        }
        for at in kept
    ]


def _chart(profile: Profile) -> dict[str, Any]:
    ticks = axis_ticks(np.concatenate([profile.observed, profile.lower, profile.upper]))
    x = 100 * (np.arange(len(profile.labels)) + 0.5) / len(profile.labels)

    def points(values: np.ndarray, is_wanted: np.ndarray | bool = True) -> list[str]:
        y = 100 * (ticks[-1] - values.clip(ticks[0], ticks[-1])) / (ticks[-1] - ticks[0])
        return [f"{a:.1f},{b:.1f}" for a, b in np.array([x, y]).T[is_wanted & ~np.isnan(y)]]

    band = points(profile.lower) + points(profile.upper)[::-1]
    series = [
        {"color": 0, "band": band, "line": points(profile.expected), "dots": []},
        {"color": 6, "band": [], "line": [], "dots": points(profile.observed, ~profile.is_outside)},
        {"color": 8, "band": [], "line": [], "dots": points(profile.observed, profile.is_outside)},
    ]
    return {
        "title": "",
        "ticks": [number(tick, 5) for tick in ticks[::-1]],
        "series": series,
        "left": profile.labels[0],
        "right": profile.labels[-1],
        "across": profile.across,
    }
