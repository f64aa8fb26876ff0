"""Test that an outcome's residuals are steady over time."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from pmbandit.reports.check.findings import FALSE_ALARM, Finding
from pmbandit.reports.check.groupings import Grouping
from pmbandit.reports.check.residuals import Residuals
from pmbandit.reports.check.scores import Scores, scattered, two_sided
from pmbandit.reports.chronology import DAY
from pmbandit.wording import number

_MOST_ACTIONS, _FEWEST_ROWS = 10, 10
"""So many of the most played actions, if they have so many rows, are each tested for a change."""
_LONGEST_STRETCH = 0.55
"""A stretch that holds more of the rows than this is tested as the rest of a shorter one."""
_FEWEST_CYCLES = 3
_WEEKDAYS = ("Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays")
_DAY_EFFECT = "Add an effect for the day, which all actions share."


class Steadiness:
    """The tests of one outcome, each of which gives a `Finding` about its worst stretch."""

    def __init__(self, residuals: Residuals) -> None:
        self._residuals, self._chronology = residuals, residuals.chronology
        self._level, self._edges = residuals.scores["level"], self._chronology.period_edges
        self._period_count = len(self._edges) - 1
        self._sums = self._level.grouped(self._chronology.periods, self._period_count)
        across = "day" if self._chronology.is_dated else "row"
        names = self._chronology.period_names()
        self._profile = residuals.profile(self._chronology.periods, names.__getitem__, across)
        middles = (self._edges[:-1] + self._edges[1:]) / 2
        weights = (middles - np.average(middles, weights=self._sums.variance + 1e-30)) / middles[-1]
        self._rise = weights
        self.trend = float(self._sums.weighted(weights).z())
        """The Normal deviate of a steady rise."""

    def findings(self, actions: Grouping | None) -> Iterator[Finding]:
        if self._period_count < 2:
            return
        yield self._trend(actions)
        yield self._period(actions)
        yield self._cycle()
        if actions and actions.count > 1:
            yield self._changed_action(actions)
        yield self._unsteady()

    def _finding(
        self,
        test: str,
        p_value: float,
        where: str,
        rows: np.ndarray | slice,
        symptom: str,
        remedy: str,
    ) -> Finding:
        found = p_value, where, *self._residuals.means(rows), symptom, remedy, self._profile
        return Finding(test, self._residuals.name, *found)

    def _stretch(self, first: int, stop: int) -> tuple[str, slice]:
        """Return the name and the rows of some periods."""
        rows = slice(self._edges[first], self._edges[stop])
        return self._chronology.stretch_name(first, stop), rows

    def _trend(self, actions: Grouping | None) -> Finding:
        residuals, third = self._residuals, max(self._period_count // 3, 1)
        early, early_rows = self._stretch(0, third)
        late, late_rows = self._stretch(self._period_count - third, self._period_count)
        symptom = (
            f"There is a {'rising' if self.trend > 0 else 'falling'} trend in {residuals.name!r}: "
            f"{early} it {residuals.contrast(early_rows)}, and {late} it "
            f"{residuals.contrast(late_rows)}."
        )
        finding = self._finding(
            "trend", two_sided(self.trend), late, late_rows, symptom, _DAY_EFFECT
        )
        return self._with_suspect(finding, self._rise[self._chronology.periods], actions)

    def _period(self, actions: Grouping | None) -> Finding:
        p_value, first, stop = _oddest_stretch(self._sums)
        where, rows = self._stretch(first, stop)
        symptom = (
            f"Something changed {where}: {self._residuals.name!r} {self._residuals.contrast(rows)}."
        )
        remedy = "Correct those rows if they are wrong, or else add an effect for the day."
        finding = self._finding("period", p_value, where, rows, symptom, remedy)
        periods = self._chronology.periods
        return self._with_suspect(finding, 1.0 * ((periods >= first) & (periods < stop)), actions)

    def _with_suspect(
        self, finding: Finding, pattern: np.ndarray, actions: Grouping | None
    ) -> Finding:
        """Add that a pattern over the rows may be one action's, if the others do not show it."""
        if finding.p_value > FALSE_ALARM or not actions or actions.count < 2:
            return finding
        main = int(np.bincount(actions.groups).argmax())
        own, others = (
            self._level[rows].weighted(pattern[rows] - pattern[rows].mean()).z()
            for rows in (actions.groups == main, actions.groups != main)
        )
        if abs(own) < 3 or others * np.sign(own) >= 1:
            return finding
        return replace(
            finding,
            symptom=f"{finding.symptom} Only {actions.where(main)} shows it clearly.",
            remedy=f"{finding.remedy} If that action alone changed, use half_life= instead.",
        )

    def _changed_action(self, actions: Grouping) -> Finding:
        sizes = np.bincount(actions.groups)
        played = np.argsort(-sizes, kind="stable")[:_MOST_ACTIONS]
        played = played[sizes[played] >= min(_FEWEST_ROWS, int(sizes.max()))]
        periods, count = self._chronology.periods, self._period_count
        sums = self._level.grouped(actions.groups * count + periods, actions.count * count)
        (p_value, first, stop), action = min(
            (_oddest_stretch(sums[action * count : (action + 1) * count]), action)
            for action in played.tolist()
        )
        when = self._chronology.stretch_name(first, stop)
        rows = (actions.groups == action) & (periods >= first) & (periods < stop)
        rows = rows if rows.any() else actions.groups == action
        where, name = f"{actions.where(action)}, {when}", self._residuals.name
        symptom = f"For {where}, {name!r} {self._residuals.contrast(rows)}."
        remedy = "If actions change over time, forget old rows with half_life= or window=."
        return self._finding("changed action", p_value * len(played), where, rows, symptom, remedy)

    def _cycle(self) -> Finding:
        """Go by the calendar where that shows the cycle as clearly as any other frequency does."""
        found = [self._any_cycle()]
        if self._chronology.is_dated:
            found = [self._calendar_cycle(), *found]
        best = found[0] if found[0].p_value < 1e-6 else min(found, key=lambda each: each.p_value)
        return replace(best, p_value=len(found) * min(each.p_value for each in found))

    def _calendar_cycle(self) -> Finding:
        times = self._chronology.times
        is_dated, seconds = ~np.isnan(times), np.nan_to_num(times)
        weekdays = (seconds // DAY + datetime.fromtimestamp(0, UTC).weekday()) % 7
        hours = seconds % DAY // 3600
        parts = [(f"on {name}", weekdays == n, "weekday") for n, name in enumerate(_WEEKDAYS)]
        parts += [
            (f"on {_WEEKDAYS[n]} and {_WEEKDAYS[(n + 1) % 7]}", (weekdays - n) % 7 < 2, "weekday")
            for n in range(7)
        ]
        parts += [
            (f"from {n}:00 to {(n + 6) % 24}:00 UTC", (hours - n) % 24 < 6, "hour")
            for n in range(0, 24, 3)
        ]
        masks = np.array([mask & is_dated for _, mask, _ in parts])
        sums = Scores(self._level.values @ masks.T)
        z = sums.against_rest(self._level[is_dated].total()).z() * masks.any(axis=1)
        worst = int(np.argmax(np.abs(z) + masks.any(axis=1)))
        (where, _, unit), rows = parts[worst], masks[worst]
        symptom = (
            f"There is a {'weekly' if unit == 'weekday' else 'daily'} cycle: {where}, "
            f"{self._residuals.name!r} {self._residuals.contrast(rows)}."
        )
        remedy = f"Add an effect for the {unit}, and pass the {unit} as a context."
        return self._finding("cycle", two_sided(z, len(z)), where, rows, symptom, remedy)

    def _any_cycle(self) -> Finding:
        """Find the highest peak of the residuals' periodogram."""
        residual, count = self._level.residual, len(self._level.residual)
        length = 1 << (2 * count - 1).bit_length()  # Padding finds peaks between the frequencies.
        spectrum = np.fft.rfft(residual - residual.mean(), length)
        # Slow cycles are the likelier, so each frequency's share of a false alarm is its inverse.
        penalties = np.log(np.arange(1, len(spectrum) + 1) * np.log(length))
        heights = np.abs(spectrum) ** 2 / max(self._level.variance.sum(), 1e-300) - penalties
        heights[: _FEWEST_CYCLES * length // count] = -np.inf
        peak = int(heights.argmax())
        wave = np.cos(2 * np.pi * peak * np.arange(count) / length + np.angle(spectrum[peak]))
        z = float(self._level.weighted(wave - wave.mean()).z()) if peak else 0.0
        # At one frequency, the square of the deviate at the best phase is χ² on two degrees.
        p_value = min(np.exp(penalties[peak] - z**2 / 2), 1.0)
        rows, cycle = wave >= np.median(wave), length / max(peak, 1)
        where = f"every {number(cycle, 2)} rows"
        if self._chronology.is_dated and (self._chronology.days >= 0).all():
            where += f", or {number(cycle / count * (np.ptp(self._chronology.days) + 1), 2)} days"
        symptom = (
            f"There is a cycle that repeats about {where}: in its upper half, "
            f"{self._residuals.name!r} {self._residuals.contrast(rows)}."
        )
        remedy = "Add an effect for the place in the cycle, such as the weekday, as a context."
        return self._finding("cycle", p_value, where, rows, symptom, remedy)

    def _unsteady(self) -> Finding:
        z = self._sums.against_rest(self._sums.total()).z()
        worst = int(np.abs(z).argmax())
        where, rows = self._stretch(worst, worst + 1)
        name = self._residuals.name
        symptom = (
            f"From one period to the next, {name!r} varies more than chance allows: {where} it "
            f"{self._residuals.contrast(rows)}."
        )
        return self._finding("unsteady", scattered(z), where, rows, symptom, _DAY_EFFECT)


def _oddest_stretch(sums: Scores) -> tuple[float, int, int]:
    """Find the run of periods that differs most from the rest: its p-value, start and stop."""
    cumulative = np.concatenate([np.zeros((4, 1)), sums.values.cumsum(axis=1)], axis=1)
    firsts, stops = np.triu_indices(cumulative.shape[1], 1)
    runs, whole = Scores(cumulative[:, stops] - cumulative[:, firsts]), sums.total()
    is_tested = (runs.variance <= _LONGEST_STRETCH * whole.variance) & (runs.variance > 0)
    # Periods without rows would make many runs of the same one.
    is_tested &= (sums.variance[firsts] > 0) & (sums.variance[stops - 1] > 0)
    if not is_tested.any():
        return 1.0, 0, len(sums.variance)
    z = runs[is_tested].against_rest(whole).z()
    worst = np.flatnonzero(is_tested)[np.abs(z).argmax()]
    first, stop = int(firsts[worst]), int(stops[worst])
    if first == 0 and runs.variance[worst] > whole.variance / 3:  # The later part is what changed.
        first, stop = stop, len(sums.variance)
    return two_sided(z, len(z)), first, stop
