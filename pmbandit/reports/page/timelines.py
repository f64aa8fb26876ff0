"""What the report shows of the choices and of the belief."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from pmbandit.actions import Finite
from pmbandit.actions.covering import Scope
from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError, ModelError, SamplerError
from pmbandit.reports.comparison import Averages
from pmbandit.reports.page.charts import Chart, chart
from pmbandit.reports.page.findings import Findings
from pmbandit.samplers.drift.ages import Stamps

_PERIODS, _DRAWS, _CONTEXTS = 24, 200, 100
_FEWEST_MOMENTS, _MOST_MOMENTS, _WORK = 3, 10, 1e6
"""The belief is shown at as many moments as this work pays for one draw each, within the limits."""
_MOST_COLUMNS, _MOST_DOTS, _SLICE_POINTS = 4, 400, 41


def allocation(found: Findings) -> dict[str, Any]:
    """Return a table's shares by period, or else each column's values by decision."""
    lines, played = found.lines, found.played
    if found.contest.is_table:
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
        chart(column.name, [(0, lines["id"] + 1.0, lines["rows"][:, column.start])], "decision")
        for column in _plain_columns(found.contest.offered)
        if len(lines) > 1 and np.isfinite(lines["rows"][:, column.start]).any()
    ]
    return {"periods": [], "charts": charts}


def belief(found: Findings) -> Chart | None:
    """Return what the posterior said of the actions shown, as the outcomes came in."""
    state, now, rng = found.experiment.state, found.experiment.now, found.experiment.rng
    rows, _, (_, times, names), _ = state.counting.everything(state.log, now)
    places = (
        found.shown
        if found.contest.is_table
        else [*dict.fromkeys([found.leader, found.contest.baseline])]
    )
    table: Any = found.contest.table.set
    problem = found.contest.report.problem._replace(
        actions=EncodedActions(found.contest.table.schema, table.take(places))
    )
    contexts, counts, beliefs = _some_contexts(found), [], []
    posterior = state.posterior.without_rows().covering([Scope(problem.actions, contexts)])
    moments = min(max(_WORK / state.posterior.work_of_a_draw, _FEWEST_MOMENTS), _MOST_MOMENTS)
    ends = np.unique(np.linspace(0, len(rows), int(moments) + 1).round().astype(int))
    for start, end in pairwise(ends):
        if end == len(rows):
            counts.append(end)
            beliefs.append(
                found.contest.averages.values[
                    rng.integers(len(found.contest.report.thetas), size=_DRAWS)
                ][:, places]
            )
            break
        stamps = Stamps(times[:end].max(), times[start:end], names[start:end])
        with suppress(ModelError, SamplerError):  # A flat prior needs some rows.
            posterior = posterior.conditioned(rows[start:end], rng, None, stamps)
            report = replace(
                found.contest.report,
                problem=problem,
                thetas=posterior.thetas(_DRAWS, rng),
                constraints=(),
            )
            beliefs.append(Averages.of(report, contexts).values[:, :-1])
            counts.append(end)
    if len(counts) < 2:
        return None
    series = [
        (found.color(p), np.array(counts, float), np.stack(beliefs, 2)[:, at])
        for at, p in enumerate(places)
    ]
    return chart("", series, "outcomes counted") | {"places": places}


def slices(found: Findings) -> list[Chart]:
    """Return the reward along each column of a continuous set, through the leading action."""
    offered, table, rng, charts = (
        found.contest.offered,
        found.contest.table,
        found.experiment.rng,
        [],
    )
    centre = table.set.row(found.leader).action  # type: ignore[attr-defined]
    for column in [] if found.contest.is_table else _plain_columns(offered):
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
            problem = found.contest.report.problem._replace(
                actions=EncodedActions(table.schema, Finite(inside))
            )  # type: ignore[arg-type]
            report = replace(found.contest.report, problem=problem, constraints=())
            draws = Averages.of(report, _some_contexts(found)).values[:, :-1]
            x = np.array([action[name] for action in inside], float)
            charts.append(chart("", [(0, x, draws)], name))
    return charts


def _plain_columns(actions: EncodedActions) -> list[Any]:
    return [c for c in actions.columns.values() if not c.shape and not c.labels][:_MOST_COLUMNS]


def _some_contexts(found: Findings) -> np.ndarray:
    rows = found.contest.rows
    is_many = len(found.contest.averages.contexts) > _CONTEXTS
    return rows[:: -(-len(rows) // _CONTEXTS)] if is_many else rows
