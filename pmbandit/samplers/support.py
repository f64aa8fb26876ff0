"""Evaluate the density, and find positions that the rows allow."""

from collections.abc import Iterator

import numpy as np

from pmbandit.errors import ModelError
from pmbandit.model import CompiledModel
from pmbandit.progress import stop_if_abandoned
from pmbandit.rows.table import Table
from pmbandit.samplers.kernels.target import (
    GRADIENT,
    LOG_LIKELIHOOD,
    LOG_PRIOR,
    Target,
    are_resolved,
    evaluate_each,
)
from pmbandit.samplers.protocol import ImpossibleRows


def target_of(model: CompiledModel, table: Table) -> Target:
    """Return the posterior given a table, for one call of a kernel. Keep the table until then."""
    output = np.empty(GRADIENT + len(model.parameters.start))
    return Target(model.density.address, table.addresses, output)


def densities(
    model: CompiledModel, table: Table, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log density at each position, and its gradient in the continuous coordinates."""
    stop_if_abandoned()
    results = evaluate_each(target_of(model, table), np.ascontiguousarray(positions))
    continuous = model.parameters.position_layout.continuous_size
    log_densities = results[:, LOG_PRIOR] + results[:, LOG_LIKELIHOOD]
    return log_densities, results[:, GRADIENT : GRADIENT + continuous]


def resolved(model: CompiledModel, table: Table, positions: np.ndarray) -> np.ndarray:
    """Say at which positions the density is more than round-off."""
    continuous = model.parameters.position_layout.continuous_size
    positions = np.ascontiguousarray(positions)
    return are_resolved(target_of(model, table), continuous, positions)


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


def find_start(model: CompiledModel, table: Table, rng: np.random.Generator) -> np.ndarray:
    """Return a position whose density is finite."""
    for positions in candidates(model, rng):
        log_density, _ = densities(model, table, positions)
        if np.isfinite(log_density).any():
            return positions[np.argmax(log_density)]
    raise impossible(table)


def impossible(table: Table) -> Exception:
    if len(table):
        return ImpossibleRows("no value of θ that was tried can produce it")
    return ModelError(
        "The prior's density is zero or undefined at every point that was tried. Check its "
        "parameters and Potentials with model.debug(), or give a valid initval."
    )
