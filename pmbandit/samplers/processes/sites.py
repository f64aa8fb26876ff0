"""Fit the sites of the latent processes, by Laplace's method (Rasmussen and Williams, 2006, 3.4).

Poor sites only slow the chain down, so wherever a step fails they are left as they were.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.model.processes.joint import JointModel
from pmbandit.rows.table import Table
from pmbandit.samplers.processes.tables import arrays_of, inputs_in
from pmbandit.samplers.settings import PROCESSES
from pmbandit.samplers.target import Target

_NUDGE = 1e-5
"""The step of finite differences."""
_HALVINGS = 30


@dataclass(frozen=True)
class _Likelihood:
    """The rows' log likelihood and its gradient, as a function of one latent process's values."""

    model: JointModel
    table: Table
    position: np.ndarray
    values: list[np.ndarray]
    """Of every latent process."""
    number: int

    def __call__(self, own: np.ndarray) -> tuple[float, np.ndarray]:
        values = [*self.values[: self.number], own, *self.values[self.number + 1 :]]
        arrays = arrays_of(self.table)
        total, *gradients = self.model.likelihood_slopes(self.position, *arrays, *values)
        return float(total), gradients[self.number]

    def curvatures(self, own: np.ndarray) -> np.ndarray:
        """Each row reads one value, so all of them can be nudged at once."""
        change = self(own)[1] - self(own + _NUDGE)[1]
        return np.nan_to_num(change / _NUDGE, posinf=0.0).clip(min=0.0)


def fit_sites(model: JointModel, table: Table, position: np.ndarray) -> None:
    """Fill in a table's sites, for the hyperparameters at `position`."""
    inputs = [each for process, each in inputs_in(model, table).items() if not process.is_marginal]
    if not inputs:
        return
    with suppress(np.linalg.LinAlgError, ValueError), np.errstate(all="ignore"):
        factors = model.prior_factors(position, *arrays_of(table))
        values = [np.zeros(len(factor)) for factor in factors]
        for number, (factor, own) in enumerate(zip(factors, inputs, strict=True)):
            likelihood = _Likelihood(model, table, position, values, number)
            values[number] = mode = _mode(factor, likelihood)
            gradient, precisions = likelihood(mode)[1], likelihood.curvatures(mode)
            slopes = np.empty_like(own.slopes)
            for place, nudge in enumerate(_NUDGE * np.eye(model.hyper_size, len(position))):
                _, nudged = replace(likelihood, position=position + nudge)(mode)
                slopes[:, place] = (nudged - gradient) / _NUDGE
            shifts = precisions * mode + gradient - slopes @ position[: model.hyper_size]
            if np.isfinite(shifts).all():
                own.precisions[:], own.shifts[:], own.slopes[:] = precisions, shifts, slopes


def fit_first_sites(model: JointModel, table: Table) -> np.ndarray:
    """With no chain to ask, fit the sites where they put the hyperparameters, and return that."""
    position, size, target = model.parameters.start.copy(), model.hyper_size, Target(model, table)

    def loss(hyper: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = target.with_gradients(np.append(hyper, position[size:])[None])
        return min(-values.item(), 1e300), -gradients[0, :size]

    fit_sites(model, table, position)
    for _ in range(PROCESSES.first_site_fits if 0 < size < len(position) else 0):
        bounds = [(value - 2, value + 2) for value in position[:size]]
        position[:size], *_ = scipy.optimize.fmin_l_bfgs_b(
            loss, position[:size], bounds=bounds, maxfun=20
        )
        fit_sites(model, table, position)
    return position


def _mode(factor: np.ndarray, likelihood: _Likelihood) -> np.ndarray:
    """Find the values of highest posterior density by Newton's method, on the whitened scale."""
    whitened = np.zeros(len(factor))
    value, gradient = likelihood(factor @ whitened)
    for _ in range(PROCESSES.most_newton_steps):
        precisions = likelihood.curvatures(factor @ whitened)
        hessian = np.eye(len(factor)) + factor.T @ (precisions[:, None] * factor)
        slope = factor.T @ gradient - whitened
        step = np.linalg.solve(hessian, slope)
        if not slope @ step > 1e-4:
            break
        for share in 0.5 ** np.arange(_HALVINGS):
            moved = whitened + share * step
            moved_value, moved_gradient = likelihood(factor @ moved)
            if moved_value - moved @ moved / 2 > value - whitened @ whitened / 2:
                whitened, value, gradient = moved, moved_value, moved_gradient
                break
        else:
            break
    return factor @ whitened
