"""Positions to begin from, and the search for one that the rows allow."""

from collections.abc import Iterator

import numpy as np

from pmbandit.errors import ModelError
from pmbandit.model import CompiledModel
from pmbandit.rows.table import Table
from pmbandit.samplers.protocol import ImpossibleRows
from pmbandit.samplers.target import Target


def jittered(
    model: CompiledModel, count: int, scale: float | np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return positions around PyMC's initial point."""
    positions = np.tile(model.parameters.start, (count, 1))
    continuous = model.parameters.position_layout.continuous_size
    positions[:, :continuous] += rng.uniform(-scale, scale, (count, continuous))
    return positions


def scattered(model: CompiledModel, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return draws of the prior; for those that cannot be had, positions on many scales."""
    drawn = model.prior.positions(count, rng)
    missing = count - len(drawn)
    if not missing:
        return drawn
    return np.concatenate([drawn, jittered(model, missing, 100 ** rng.random((missing, 1)), rng)])


def candidates(model: CompiledModel, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield batches of starting positions, the likeliest to serve first."""
    yield jittered(model, 4, 1.0, rng)
    yield model.prior.positions(200, rng)
    for scale in (0.0, 3.0, 10.0, 30.0, 1e3, 1e-3, 1e-9):
        yield jittered(model, 100, scale, rng)
    yield model.prior.positions(4000, rng)


def find_start(target: Target, rng: np.random.Generator) -> np.ndarray:
    """Return a position whose density is finite."""
    for positions in candidates(target.model, rng):
        log_densities = target.log_densities(positions)
        if np.isfinite(log_densities).any():
            return positions[np.argmax(log_densities)]
    raise impossible(target.table)


def impossible(table: Table) -> Exception:
    if len(table):
        return ImpossibleRows("no value of θ that was tried can produce it")
    return ModelError(
        "The prior's density is zero or undefined at every point that was tried. Check its "
        "parameters and Potentials with model.debug(), or give a valid initval."
    )
