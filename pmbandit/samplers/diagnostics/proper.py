"""Notice a posterior that is not a distribution."""

import numpy as np

from pmbandit.errors import ModelError
from pmbandit.samplers.target import Target


def improper(name: str) -> ModelError:
    return ModelError(
        f"{name!r} has a flat prior, and the history does not yet pin it down, so there is no "
        f"posterior to draw from. Give it a proper prior, as in pm.Normal({name!r}, 0, 10), or "
        "supply more rows first."
    )


def check_proper(target: Target, position: np.ndarray, scales: np.ndarray) -> None:
    """Require curvature in every direction that flat priors leave open.

    `position` is a draw, and `scales` are the posterior sds that the sampler has settled on.
    """
    model = target.model
    layout = model.parameters.position_layout
    slots = [slot for slot in layout.slots if slot.name in model.prior.improper]
    if not slots:
        return
    flat = np.concatenate([np.arange(slot.span.start, slot.span.stop) for slot in slots])
    nudges = np.zeros((len(flat), len(position)))
    nudges[np.arange(len(flat)), flat] = 1e-3 * scales[flat]
    _, gradients = target.with_gradients(np.concatenate([position + nudges, position - nudges]))
    curvature = (gradients[len(flat) :, flat] - gradients[: len(flat), flat]) * scales[flat] / 2e-3
    diagonal = np.abs(np.diag(curvature))
    # In units of the posterior's own sds, a proper direction has curvature near 1 or above.
    is_loose = ~(diagonal > 1e-6) | ~(np.abs(position[flat]) < 1e15)
    if not is_loose.any():
        _, strengths, directions = np.linalg.svd(curvature / np.sqrt(np.outer(diagonal, diagonal)))
        is_loose = (strengths[-1] < 1e-10) & (np.abs(directions[-1]) > 0.1 / np.sqrt(len(flat)))
    if is_loose.any():
        raise improper(layout.name_at(flat[np.argmax(is_loose)]))
