"""Compare each outcome with replicates that the model simulates under posterior draws."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pmbandit.errors import ModelError
from pmbandit.model import CompiledModel
from pmbandit.reports.check.findings import Profile
from pmbandit.reports.check.scores import Scores
from pmbandit.reports.chronology import Chronology
from pmbandit.reports.wording import number
from pmbandit.rows.schema import Column
from pmbandit.rows.sheet import cell_columns

MOST_CELLS = 20
"""So many cells of an outcome that is an array are tested."""
HISTOGRAM_EDGES = np.array([-np.inf, -3, -2, -1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 2, 3, np.inf])
_FEWEST_REPLICATES, _MOST_REPLICATES, _REPLICATED_VALUES = 7, 47, 60_000
"""The last is the number of values to simulate under one draw, which the first two bound."""
BAND = 2.58
"""The half-width in sds of a range that holds 99% of a Normal distribution."""
_SLOPE_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class Residuals:
    """One outcome, or one cell of an array of them, in the rows that have it."""

    outcome: Column
    name: str
    chronology: Chronology
    observed: np.ndarray
    expected: np.ndarray
    variance: np.ndarray
    """Of each row's outcome given θ. It and `expected` are NaN if they cannot be simulated."""
    scores: dict[str, Scores]
    """By what each is sensitive to. There is always "level", which a larger outcome raises."""
    statistics: dict[str, tuple[float, float]]
    """For the other scores, a plain measure of the same thing, as observed and as expected."""
    histogram: np.ndarray | None = None
    """The share of the standardised outcomes in each bin, and below it that of the replicates."""

    def means(self, index: np.ndarray | slice) -> tuple[float, float]:
        """Return the observed and the expected mean of some rows."""
        return float(self.observed[index].mean()), float(self.expected[index].mean())

    def contrast(self, index: np.ndarray | slice) -> str:
        """Put those two means in words."""
        observed, expected = self.means(index)
        if np.isnan(expected):
            is_high = self.scores["level"].residual[index].sum() > 0
            side = "better" if is_high else "worse"
            return f"averages {number(observed)}, which is {side} than the model expects"
        return f"averages {number(observed)}, where the model expects {number(expected)}"

    def profile(
        self,
        groups: np.ndarray,
        label_of: Callable[[int], str],
        across: str,
        shown: np.ndarray | None = None,
    ) -> Profile:
        """Return the observed mean of each group `shown`, beside the model's range for it."""
        sizes = np.bincount(groups)
        shown = np.flatnonzero(sizes) if shown is None else shown
        observed, expected, variance = (
            np.bincount(groups, values)[shown] / sizes[shown]
            for values in (self.observed, self.expected, self.variance)
        )
        reach = BAND * np.sqrt(variance / sizes[shown])
        floor = 0 if self.observed.min() >= 0 and np.all(self.expected >= 0) else -np.inf
        lower, upper = np.maximum(expected - reach, floor), expected + reach
        labels = [*map(label_of, shown.tolist())]
        return Profile(across, f"mean of {self.name}", labels, observed, expected, lower, upper)


def residuals_of(
    model: CompiledModel, chronology: Chronology, thetas: np.ndarray, rng: np.random.Generator
) -> Iterator[Residuals]:
    """Yield the residuals of each outcome that has rows."""
    for outcome in model.schema.outcomes:
        own = chronology.taken(~np.isnan(chronology.rows[:, outcome.start]))
        if len(own.rows):
            try:
                yield from _simulated(model, outcome, own, thetas, rng)
            except ModelError:
                yield from _from_likelihood(model, outcome, own, thetas)


def _simulated(
    model: CompiledModel,
    outcome: Column,
    chronology: Chronology,
    thetas: np.ndarray,
    rng: np.random.Generator,
) -> list[Residuals]:
    rows = chronology.rows
    cells = cell_columns(model.schema)[outcome.span][:MOST_CELLS]
    count = int(np.clip(_REPLICATED_VALUES // len(rows), _FEWEST_REPLICATES, _MOST_REPLICATES))
    tallies = [_Tally(rows[:, cell.start], outcome.is_integer) for cell in cells]
    for theta in thetas:
        replicates = model.draw_outcomes.replicates(outcome, theta, rows, count, rng)
        for place, tally in enumerate(tallies):
            tally.add(replicates[:, :, place])
    return [
        tally.residuals(outcome, cell.name, chronology)
        for cell, tally in zip(cells, tallies, strict=True)
    ]


class _Tally:
    """Gathers the scores of one cell over the posterior draws."""

    def __init__(self, observed: np.ndarray, is_integer: bool) -> None:
        self._observed = observed
        self._may_be_binary = is_integer and observed.min() >= 0 and observed.max() <= 1
        self._scores: dict[str, list[np.ndarray]] = defaultdict(list)
        self._statistics: dict[str, list[np.ndarray]] = defaultdict(list)
        self._moments: list[np.ndarray] = []
        self._histogram: np.ndarray | None = None

    def add(self, replicates: np.ndarray) -> None:
        """Take one draw's replicates, by replicate and row."""
        values = np.vstack([self._observed, replicates]).clip(-1e100, 1e100)
        mean, variance = values[1:].mean(axis=0), values[1:].var(axis=0, ddof=1)
        self._moments.append(np.array([mean, variance]))
        if self._may_be_binary and replicates.min() >= 0 and replicates.max() <= 1:
            self._score("level", values.astype(np.float32))  # Its mean settles all else.
            return
        # The outcome is standardised together with its replicates, so that all are treated alike.
        centred = values - values.mean(axis=0)
        scale = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(values))
        is_varied = scale > 1e-12 * np.abs(values[0])
        z = (centred / np.where(is_varied, scale, np.inf)).astype(np.float32)
        size, square = np.abs(z), z * z
        self._score("level", z)
        self._score("spread", square)
        # For a Normal outcome, these two are uncorrelated with its spread and its level.
        self._score("tails", 0.4 * square - size)
        self._score("skew", 0.8 * z - np.sign(z))
        squares = np.mean((values[0] - mean) ** 2) / (1 + 1 / len(replicates))
        self._statistics["spread"].append(np.sqrt([squares, variance.mean()]))
        self._share("skew", z < 0)
        self._share("tails", size < 0.5 * np.sqrt(square.mean(axis=1, keepdims=True)))
        if (is_zero := values == 0)[1:].any():
            self._score("zeros", is_zero.astype(np.float32))
            self._share("zeros", is_zero)
        if self._histogram is None:
            counts = [np.histogram(part, HISTOGRAM_EDGES)[0] / part.size for part in (z[0], z[1:])]
            self._histogram = np.array(counts)

    def _score(self, name: str, values: np.ndarray) -> None:
        self._scores[name].append(Scores.among(values).values)

    def _share(self, name: str, holds: np.ndarray) -> None:
        self._statistics[name].append(np.array([holds[0].mean(), holds[1:].mean()]))

    def residuals(self, outcome: Column, name: str, chronology: Chronology) -> Residuals:
        expected, variance = sum(self._moments[1:], self._moments[0]) / len(self._moments)
        scores = {n: Scores(sum(each[1:], each[0]) / len(each)) for n, each in self._scores.items()}
        statistics = {n: tuple(np.mean(each, axis=0)) for n, each in self._statistics.items()}
        parts = self._observed, expected, variance, scores, statistics, self._histogram
        return Residuals(outcome, name, chronology, *parts)


def _from_likelihood(
    model: CompiledModel, outcome: Column, chronology: Chronology, thetas: np.ndarray
) -> list[Residuals]:
    """Score rows whose outcomes cannot be simulated, as those of a Potential cannot.

    Under the right θ, the gradient of a row's log likelihood has mean 0. The residual is its slope
    in the direction that raises that row's reward. Its variance is known only from the data.
    """
    schema, continuous = model.schema, model.layout.continuous_size
    needed = [c for block in schema.blocks for c in block.columns] + [*model.reward.read]
    chronology = chronology.taken(~np.isnan(chronology.rows[:, [c.start for c in needed]]).any(1))
    rows = chronology.rows
    if outcome is not schema.outcomes[0] or model.parameters.per_row or not len(rows):
        return []
    points = np.tile(thetas[0], (len(thetas), 1))
    points[:, :continuous] += _SLOPE_STEP * (thetas - thetas[0])[:, :continuous]
    likelihoods = model.likelihood.of_rows(points, np.nan_to_num(rows))
    rewards = model.reward.for_each(points, *(c.of(rows).copy() for c in model.reward.columns))
    with np.errstate(all="ignore"):
        slopes = rewards[1:] - rewards[0]
        directions = slopes / np.linalg.norm(slopes, axis=0)
        residual = np.sum((likelihoods[1:] - likelihoods[0]) * directions, axis=0)
        residual = np.where(np.isfinite(residual), residual, 0)
        residual = np.nan_to_num(residual / np.sqrt(np.mean(residual**2)))
    # A row's own residual stands in for its spread, and the mean keeps a quiet stretch honest.
    variance = np.maximum(residual**2, 1) if residual.any() else residual
    level = Scores(
        np.array([residual, variance, 0 * residual, np.mean(residual**4) + 0 * residual])
    )
    unknown = np.full(len(rows), np.nan)
    observed = rows[:, outcome.start]
    return [
        Residuals(
            outcome, outcome.name, chronology, observed, unknown, unknown, {"level": level}, {}
        )
    ]
