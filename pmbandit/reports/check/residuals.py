"""Compare each outcome with replicates that the model simulates under posterior draws."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from pmbandit.errors import ModelError
from pmbandit.model import CompiledModel
from pmbandit.reports.check.findings import Profile
from pmbandit.reports.check.scores import Scores
from pmbandit.reports.chronology import Chronology
from pmbandit.rows.schema import Column
from pmbandit.rows.sheet import cell_columns
from pmbandit.wording import number

MOST_CELLS = 20
"""So many cells of an outcome that is an array are tested."""
HISTOGRAM_EDGES = np.array([-np.inf, -3, -2, -1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 2, 3, np.inf])
_FEWEST_REPLICATES, _MOST_REPLICATES = 7, 47
"""Of one row under one draw."""
_DRAW_STRIDE = 4
"""An outcome that is not binary needs more replicates, so it uses only one draw in so many."""
_MOST_VALUES = 1_500_000
"""A long history uses fewer draws, so that it simulates about this many values."""
BAND = 2.58
"""The half-width in sds of a range that holds 99% of a Normal distribution."""
_MANY_ZEROS = 0.2
"""Under a continuous likelihood, fewer exact zeros than this share are taken for rounding."""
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
    statistics: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For the other scores, a plain measure of the same thing, as observed and as expected."""
    histogram: np.ndarray | None = None
    """The share of the standardised outcomes in each bin, and below it that of the replicates."""

    def means(self, index: np.ndarray | slice) -> tuple[float, float]:
        """Return the observed and the expected mean of some rows."""
        return float(self.observed[index].mean()), float(self.expected[index].mean())

    def is_visibly_off(self, index: np.ndarray | slice) -> bool:
        """Say whether those means differ by more than the rows' own scatter explains."""
        gaps = (self.observed - self.expected)[index]
        return not abs(gaps.mean()) <= 3 * gaps.std() / np.sqrt(len(gaps))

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
    model: CompiledModel,
    chronology: Chronology,
    thetas: np.ndarray,
    values: int,
    rng: np.random.Generator,
) -> Iterator[Residuals]:
    """Yield the residuals of each outcome that has rows. About `values` of each are simulated."""
    for outcome in model.schema.outcomes:
        own = chronology.taken(outcome.is_in(chronology.rows))
        if len(own.rows):
            try:
                yield from _simulated(model, outcome, own, thetas, values, rng)
            except ModelError:
                yield from _from_likelihood(model, outcome, own, thetas)


def _simulated(
    model: CompiledModel,
    outcome: Column,
    chronology: Chronology,
    thetas: np.ndarray,
    values: int,
    rng: np.random.Generator,
) -> list[Residuals]:
    rows, is_seen = chronology.rows.copy(), ~np.isnan(chronology.rows[:, outcome.span])
    rows[:, outcome.span] = np.nan_to_num(rows[:, outcome.span])
    cells = cell_columns(model.schema)[outcome.span][:MOST_CELLS]
    # Outcomes of 0 and 1 are compared with all their replicates together, and others draw by draw.
    is_binary = outcome.is_integer and np.isin(rows[:, outcome.span], (0, 1)).all()
    thetas = thetas if is_binary else thetas[::_DRAW_STRIDE]
    thetas = thetas[: max(_MOST_VALUES // (len(rows) * _FEWEST_REPLICATES), 2)]
    fewest = 2 if is_binary and len(thetas) > 4 else _FEWEST_REPLICATES
    count = min(max(values // (len(rows) * len(thetas)), fewest), _MOST_REPLICATES)
    replicates = [
        model.draw_outcomes.replicates(outcome, theta, rows, count, rng)[:, :, :MOST_CELLS]
        for theta in thetas
    ]
    found = []
    for place, cell in enumerate(cells):
        seen = is_seen[:, place]
        if seen.any():
            own = np.array([each[:, seen, place] for each in replicates])
            found.append(_compared(outcome, cell, chronology.taken(seen), own))
    return found


def _compared(
    outcome: Column, cell: Column, chronology: Chronology, replicates: np.ndarray
) -> Residuals:
    """Score one cell against its replicates, which are by draw, replicate and row."""
    observed, replicates = chronology.rows[:, cell.start], replicates.clip(-1e100, 1e100)
    expected, count = replicates.mean(axis=(0, 1)), replicates.shape[0] * replicates.shape[1]
    ends = observed.min(), observed.max(), replicates.min(), replicates.max()
    if outcome.is_integer and {*ends} <= {0, 1}:  # The mean settles all else.
        rate = (observed + count * expected) / (count + 1)
        variance = rate * (1 - rate)
        cumulants = variance, variance * (1 - 2 * rate), variance * (1 - 6 * variance)
        level = {"level": Scores(np.array([observed - rate, *cumulants]))}
        return Residuals(outcome, cell.name, chronology, observed, expected, variance, level)

    variance = replicates.var(axis=1, ddof=1).mean(axis=0)
    values = np.concatenate([np.broadcast_to(observed, replicates[:, :1].shape), replicates], 1)
    z = _standardized(values)
    size, square = np.abs(z), z * z
    # For a Normal outcome, the last two are uncorrelated with its spread and its level.
    scored = {
        "level": z,
        "spread": square,
        "tails": 0.4 * square - size,
        "skew": 0.8 * z - np.sign(z),
    }
    shares = {"tails": size < 0.5 * np.sqrt(square.mean(axis=2, keepdims=True)), "skew": z < 0}
    has_floor_of_zeros = observed.min() == 0 and np.mean(observed == 0) >= _MANY_ZEROS
    if has_floor_of_zeros or not replicates.all():
        shares["zeros"] = values == 0
        scored["zeros"] = shares["zeros"].astype(np.float32)
    scores = {name: _mean_scores(each) for name, each in scored.items()}
    scores["level"] = _for_actual_noise(scores["level"])
    statistics = {name: (each[:, 0].mean(), each[:, 1:].mean()) for name, each in shares.items()}
    statistics["spread"] = np.sqrt(np.mean((observed - expected) ** 2)), np.sqrt(variance.mean())
    histogram = np.array(
        [np.histogram(x, HISTOGRAM_EDGES)[0] / x.size for x in (z[0, 0], z[0, 1:])]
    )
    return Residuals(
        outcome, cell.name, chronology, observed, expected, variance, scores, statistics, histogram
    )


def _standardized(values: np.ndarray) -> np.ndarray:
    """Standardise each outcome together with its replicates, so that all are treated alike."""
    centred = values - values.mean(axis=1, keepdims=True)
    scale = np.sqrt(np.einsum("dri,dri->di", centred, centred) / values.shape[1])[:, None]
    is_varied = scale > 1e-12 * np.abs(values[:, :1])
    return (centred / np.where(is_varied, scale, np.inf)).astype(np.float32)


def _mean_scores(values: np.ndarray) -> Scores:
    return Scores(np.mean([Scores.among(each).values for each in values], axis=0))


def _for_actual_noise(level: Scores) -> Scores:
    """Shrink residuals that are noisier than the model says, or they would show false patterns.

    The noise is measured between neighbouring rows, so that a slow change does not count.
    """
    noise = np.sum(np.diff(level.residual) ** 2) / 2
    excess = max(noise / max(level.variance.sum(), 1e-300), 1)
    return Scores(np.array([level.residual / np.sqrt(excess), *level.values[1:]]))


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
        Residuals(outcome, outcome.name, chronology, observed, unknown, unknown, {"level": level})
    ]
