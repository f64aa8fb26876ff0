"""The report's charts, as points in a square whose sides run from 0 to 100."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from pmbandit.actions import Finite
from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError, ModelError, SamplerError
from pmbandit.reports.comparison import Averages
from pmbandit.reports.page.findings import Findings
from pmbandit.reports.page.wording import number
from pmbandit.samplers.drift.ages import Stamps

_PERIODS, _MOMENTS, _DRAWS, _CONTEXTS = 24, 10, 300, 100
_MOST_COLUMNS, _MOST_DOTS, _SLICE_POINTS = 4, 400, 41

Chart = dict[str, Any]
Series = tuple[int, np.ndarray, np.ndarray]
"""A colour, x, and either draws of y by x, or one y for each."""


def allocation(found: Findings) -> dict[str, Any]:
    """Return a table's shares by period, or else each column's values by decision."""
    lines, played = found.lines, found.played
    if found.is_table:
        periods = (
            np.array_split(played, min(_PERIODS, max(len(played) // 10, 1))) if len(played) else []
        )
        return {
            "periods": [
                [(found.color(p), 100 * np.mean(part == p)) for p in sorted(found.shown)]
                for part in periods
            ],
            "charts": [],
        }
    lines = lines[:: len(lines) // _MOST_DOTS + 1]
    charts = [
        _chart(column.name, [(0, lines["id"] + 1.0, lines["rows"][:, column.start])], "decision")
        for column in _plain_columns(found.offered)
        if len(lines) > 1 and np.isfinite(lines["rows"][:, column.start]).any()
    ]
    return {"periods": [], "charts": charts}


def belief(found: Findings) -> Chart | None:
    """Return what the posterior said of the actions shown, as the outcomes came in."""
    state, now, rng = found.sources.state, found.sources.now, found.sources.rng
    rows, _, (_, times, names), _ = state.counting.everything(state.log, now)
    places = found.shown if found.is_table else [*dict.fromkeys([found.leader, found.baseline])]
    table: Any = found.actions.set
    problem = found.report.problem._replace(
        actions=EncodedActions(found.actions.schema, table.take(places))
    )
    posterior, counts, beliefs = state.posterior.without_rows(), [], []
    for start, end in pairwise(
        np.unique(np.linspace(0, len(rows), _MOMENTS + 1).round().astype(int))
    ):
        if end == len(rows):
            counts.append(end)
            beliefs.append(
                found.averages.values[rng.integers(len(found.report.thetas), size=_DRAWS)][
                    :, places
                ]
            )
            break
        stamps = Stamps(times[:end].max(), times[start:end], names[start:end])
        with suppress(ModelError, SamplerError):  # A flat prior needs some rows.
            posterior = posterior.conditioned(rows[start:end], rng, None, stamps)
            report = replace(
                found.report, problem=problem, thetas=posterior.thetas(_DRAWS, rng), constraints=()
            )
            contexts = found.rows[:_CONTEXTS] if found.is_sample else found.rows
            beliefs.append(Averages.of(report, contexts).values[:, :-1])
            counts.append(end)
    if len(counts) < 2:
        return None
    series = [
        (found.color(p), np.array(counts, float), np.stack(beliefs, 2)[:, at])
        for at, p in enumerate(places)
    ]
    return _chart("", series, "outcomes counted") | {"places": places}


def slices(found: Findings) -> list[Chart]:
    """Return the reward along each column of a continuous set, through the leading action."""
    offered, table, rng, charts = found.offered, found.actions, found.sources.rng, []
    centre = table.set.row(found.leader).action  # type: ignore[attr-defined]
    for column in [] if found.is_table else _plain_columns(offered):
        name = column.name
        values = [
            *offered.examples[name],
            *(offered.set.sample(rng).action[name] for _ in range(30)),
        ]
        points = np.linspace(min(values), max(values), _SLICE_POINTS)
        inside = []
        for value in np.unique(points.round() if column.is_integer else points).tolist():
            with suppress(DataError):
                inside.append(offered.set.locate(centre | {name: value}).action)
        if len(inside) > 2:
            problem = found.report.problem._replace(
                actions=EncodedActions(table.schema, Finite(inside))
            )  # type: ignore[arg-type]
            report = replace(found.report, problem=problem, constraints=())
            draws = Averages.of(
                report, found.rows[:_CONTEXTS] if found.is_sample else found.rows
            ).values[:, :-1]
            x = np.array([action[name] for action in inside], float)
            charts.append(_chart("", [(0, x, draws)], name))
    return charts


def _plain_columns(actions: EncodedActions) -> list[Any]:
    return [c for c in actions.columns.values() if not c.shape and not c.labels][:_MOST_COLUMNS]


def _chart(title: str, series: Sequence[Series], across: str) -> Chart:
    from matplotlib.ticker import MaxNLocator

    levels = [
        np.quantile(y, [0.05, 0.5, 0.95], axis=0, method="inverted_cdf") if y.ndim > 1 else y[None]
        for _, _, y in series
    ]
    values, x = (
        np.ma.masked_invalid(np.hstack([each.ravel() for each in levels] + [[]])),
        series[0][1],
    )
    ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(
        *np.ma.filled([values.min(), values.max()], 0)
    )
    low, high = ticks[0], ticks[-1]

    def points(y: np.ndarray) -> list[str]:
        pairs = zip(
            100 * (x - x[0]) / (x[-1] - x[0]),
            100 * (high - y.clip(low, high)) / (high - low),
            strict=True,
        )
        return [f"{across:.1f},{down:.1f}" for across, down in pairs if not np.isnan(down)]

    drawn = [
        {"color": color, "dots": points(y[0]), "line": [], "band": []}
        if len(y) == 1
        else {
            "color": color,
            "dots": [],
            "line": points(y[1]),
            "band": points(y[0]) + points(y[2])[::-1],
        }
        for (color, _, _), y in zip(series, levels, strict=True)
    ]
    ends = {"left": number(x[0], 4), "right": number(x[-1], 4), "across": across}
    return {
        "title": title,
        "ticks": [number(t, 5) for t in np.round(ticks, 12)[::-1]],
        "series": drawn,
        **ends,
    }
