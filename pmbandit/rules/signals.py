"""What one play of an action would tell, by the model's own likelihood.

A few outcomes are simulated for each row, and the likelihood gives each draw of θ its chance of
each. The mean rank of the outcome under that draw is then its signal. Ranks suit any scale and any
tail, lose nothing on a yes-or-no outcome, and lose a few per cent on a Normal one.
"""

import numpy as np

from pmbandit.errors import ModelError
from pmbandit.model import CompiledModel

_SOURCES, _REPEATS = 8, 5
"""Outcomes are simulated under so many draws, so many times each."""
_MOST_ROUNDS, _MANY_ROWS = 10, 300
"""A single outcome is simulated up to this many times as often, the fewer the rows."""
_KEPT = 10
"""A single outcome is represented by this many evenly spaced ones among those."""
_MOST_SIGNALS = 8
"""The cells of a wider outcome are summed in groups."""
_LEAST_NOISE = 0.01
"""As a share of a rank's variance. The few outcomes cannot show that less is left."""


def signals(
    model: CompiledModel, thetas: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """Return, by draw, row and signal, numbers that a play shows through standard normal noise.

    Return None if outcomes cannot be simulated, or the likelihood reads what the rows lack.
    """
    read = {column for block in model.schema.blocks for column in block.columns}
    if model.parameters.per_row or any(
        np.isnan(c.of(rows)).any() for c in read if not c.is_outcome
    ):
        return None
    cells = np.flatnonzero(model.schema.is_outcome)
    rows = np.nan_to_num(rows)
    try:
        outcomes, chances = _yes_or_no(model, thetas, rows, cells)
        if chances is None:
            outcomes = _typical_outcomes(model, thetas, rows, cells, rng)
            chances = _chances(model, thetas, rows, cells, outcomes)
    except ModelError:
        return None

    shares = chances.mean(axis=0, dtype=float)
    ranks = np.einsum("mk,nmkc->nkc", shares, np.sign(outcomes[:, None] - outcomes))
    ranks = np.add.reduceat(ranks, np.arange(0, len(cells), -(-len(cells) // _MOST_SIGNALS)), 2)
    means = np.einsum("imk,mkc->ikc", chances, ranks.astype(chances.dtype)).astype(float)
    total = np.einsum("mk,mkc,mkd->kcd", shares, ranks, ranks)
    noise = (1 + _LEAST_NOISE) * total - np.einsum("ikc,ikd->kcd", means, means) / len(thetas)
    variances, axes = np.linalg.eigh(noise)
    return np.einsum("ikc,kcd->ikd", means, axes / np.sqrt(np.maximum(variances, 1e-9))[:, None])


def _yes_or_no(
    model: CompiledModel, thetas: np.ndarray, rows: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the outcomes 0 and 1, with their chances if no other outcome has any."""
    outcomes = np.arange(2.0).repeat(len(rows)).reshape(2, -1, 1)
    if len(cells) > 1 or not _is_discrete(model):
        return outcomes, None
    chances = np.exp(np.minimum(_log_likelihoods(model, thetas, rows, cells, outcomes), 0))
    return outcomes, chances if np.abs(chances.sum(axis=1) - 1).max() < 1e-9 else None


def _log_likelihoods(
    model: CompiledModel,
    thetas: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
    outcomes: np.ndarray,
) -> np.ndarray:
    told, likelihood = np.tile(rows, (len(outcomes), 1)), model.row_likelihood
    told[:, cells] = outcomes.reshape(len(told), -1)
    logs = likelihood.for_each(thetas, *(column.of(told).copy() for column in likelihood.columns))
    return logs.reshape(len(thetas), *outcomes.shape[:2])


def _typical_outcomes(
    model: CompiledModel,
    thetas: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return them by outcome, row and cell. Discrete ones end with all 0 and all 1."""
    rounds = min(1 + _MANY_ROWS // len(rows), _MOST_ROUNDS) if len(cells) == 1 else 1
    repeated = np.tile(rows, (rounds * _REPEATS, 1))
    sources = thetas[rng.integers(len(thetas), size=_SOURCES)]
    drawn = [model.draw_outcomes(theta, repeated, rng)[:, cells] for theta in sources]
    outcomes = np.reshape(drawn, (-1, len(rows), len(cells)))
    if len(cells) == 1:
        step = len(outcomes) // _KEPT
        outcomes = np.sort(outcomes, axis=0)[step // 2 :: step]
    if _is_discrete(model):  # A click may be too rare to have been simulated.
        outcomes = np.concatenate([outcomes, 0 * outcomes[:1], 0 * outcomes[:1] + 1])
    return np.nan_to_num(outcomes, posinf=1e300, neginf=-1e300)


def _chances(
    model: CompiledModel,
    thetas: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
    outcomes: np.ndarray,
) -> np.ndarray:
    """Return each outcome's chance among those of its row, by draw, outcome and row."""
    logs = _log_likelihoods(model, thetas, rows, cells, outcomes)
    logs = np.minimum(np.fmax(logs, -1e30, out=logs), 1e30, out=logs).astype(np.float32)
    highest = logs.max(axis=0)
    logs -= highest
    average = np.exp(logs).mean(axis=0)
    # Simulated outcomes stand for equal shares of all outcomes. Those of 0 and 1 are known.
    shares = np.full(average.shape, 1 / len(outcomes))
    if _is_discrete(model):
        for known in outcomes[-2:]:
            is_same = (outcomes == known).all(axis=2)
            exact = average * np.exp(np.minimum(highest, 0)) / is_same.sum(axis=0)
            shares = np.where(is_same, exact, shares)
    logs += np.log(shares / average + 1e-300).astype(np.float32)
    chances = np.exp(logs - logs.max(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True)


def _is_discrete(model: CompiledModel) -> bool:
    return not any(rv.dtype.startswith("float") for rv in model.source.observed_RVs)
