"""Find positions that the rows allow, and notice a posterior that is not a distribution."""

from collections.abc import Iterator

import numpy as np

from pmbandit.errors import ModelError
from pmbandit.history.table import Table
from pmbandit.model import CompiledModel
from pmbandit.samplers.kernels.target import GRADIENT, evaluate_each
from pmbandit.samplers.protocol import ImpossibleRows


def densities(
    model: CompiledModel, table: Table, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log density at each position, and its gradient in the continuous coordinates."""
    positions = np.ascontiguousarray(positions)
    width = GRADIENT + positions.shape[1]
    results = evaluate_each(model.density.address, table.addresses, positions, width)
    continuous = model.parameters.position_layout.continuous_size
    return results[:, :GRADIENT].sum(axis=1), results[:, GRADIENT : GRADIENT + continuous]


def jittered(
    model: CompiledModel, count: int, scale: float, rng: np.random.Generator
) -> np.ndarray:
    """Return positions around PyMC's initial point."""
    positions = np.tile(model.parameters.start, (count, 1))
    continuous = model.parameters.position_layout.continuous_size
    positions[:, :continuous] += rng.uniform(-scale, scale, (count, continuous))
    return positions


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


def improper(name: str) -> ModelError:
    return ModelError(
        f"{name!r} has a flat prior, and the history does not yet pin it down, so there is no "
        f"posterior to draw from. Give it a proper prior, as in pm.Normal({name!r}, 0, 10), or "
        "supply more rows first."
    )


def check_proper(
    model: CompiledModel, table: Table, position: np.ndarray, scales: np.ndarray
) -> None:
    """Require curvature in every direction that flat priors leave open.

    `position` is a draw, and `scales` are the posterior sds that the sampler has settled on.
    """
    layout = model.parameters.position_layout
    slots = [slot for slot in layout.slots if slot.name in model.prior.improper]
    if not slots:
        return
    flat = np.concatenate([np.arange(slot.span.start, slot.span.stop) for slot in slots])
    nudges = np.zeros((len(flat), len(position)))
    nudges[np.arange(len(flat)), flat] = 1e-3 * scales[flat]
    _, gradients = densities(model, table, np.concatenate([position + nudges, position - nudges]))
    curvature = (gradients[len(flat) :, flat] - gradients[: len(flat), flat]) * scales[flat] / 2e-3
    diagonal = np.abs(np.diag(curvature))
    # In units of the posterior's own sds, a proper direction has curvature near 1 or above.
    is_loose = ~(diagonal > 1e-6) | ~(np.abs(position[flat]) < 1e15)
    if not is_loose.any():
        _, strengths, directions = np.linalg.svd(curvature / np.sqrt(np.outer(diagonal, diagonal)))
        is_loose = (strengths[-1] < 1e-10) & (np.abs(directions[-1]) > 0.1 / np.sqrt(len(flat)))
    if is_loose.any():
        raise improper(layout.name_at(flat[np.argmax(is_loose)]))
