"""Variational inference by PyMC's own ADVI (Kucukelbir and others, 2017)."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.op import Op

from pmbandit.approximate.laplace import normal_at_mode
from pmbandit.model.functions.native import compiling
from pmbandit.model.graphs.basic import GRAPH_LOCK
from pmbandit.options import require_count, require_flag
from pmbandit.samplers.functions import LogPosterior

_FIRST_RATE, _LAST_RATE = 0.1, 0.003
"""The learning rate falls geometrically from one to the other, in units of the first sds."""


@dataclass(frozen=True, kw_only=True)
class Variational:
    """Draw from the normal that ADVI fits, starting from the Laplace approximation.

    Parameters
    ----------
    full_rank
        Whether the normal has correlations, as in ``pm.FullRankADVI``, or none, as in ``pm.ADVI``.
    iterations
        The number of stochastic gradient steps in a fit.
    """

    full_rank: bool = False
    iterations: int = 300

    def __post_init__(self) -> None:
        require_flag("full_rank", self.full_rank)
        require_count("iterations", self.iterations, 1)

    def __call__(
        self, target: LogPosterior, position: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        if self not in target.cache:
            target.cache[self] = self._fit(target, position)
        mean, factor = target.cache[self]
        return mean + factor @ rng.standard_normal(target.size)

    def _fit(self, target: LogPosterior, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mode, factor, _ = normal_at_mode(target, position)
        if not self.full_rank:  # These are the sds that a mean-field fit gives a normal.
            factor = np.diag(np.linalg.norm(np.linalg.pinv(factor, rtol=0), axis=0) ** -1)

        def whitened_gradient(whitened: np.ndarray) -> np.ndarray:
            _, gradient = target.logp_and_grad(mode + factor @ whitened)
            return np.clip(gradient @ factor, -1e100, 1e100)

        # Reports and decisions share a fit, so its seed must not come from either.
        rng = np.random.default_rng([target.rows, *mode.view(np.uint64)])
        with GRAPH_LOCK:
            mean, root = _advi(target.size, self.full_rank).fit(
                whitened_gradient, self.iterations, rng
            )
        return mode + factor @ mean, factor @ root


class _Gradient(Op):
    """Gives PyMC the gradient of whichever log density is being fitted.

    That function is kept on the class, since compiled code holds a copy of the op.
    """

    itypes, otypes = (pt.dvector,), (pt.dvector,)
    function: Callable[[np.ndarray], np.ndarray] = staticmethod(np.zeros_like)

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = self.function(inputs[0])


class _Advi:
    """PyMC's optimiser for one size of model, compiled once and reset for every fit."""

    def __init__(self, size: int, full_rank: bool) -> None:
        self._rate = pytensor.shared(_FIRST_RATE)
        with pm.Model(model=None):
            whitened = pm.Flat("whitened", shape=size)
            # The fit reads only the gradient of its objective, which is the same for this plane.
            pm.Potential("tangent", (disconnected_grad(_Gradient()(whitened)) * whitened).sum())
            inference = (
                pm.FullRankADVI()
                if full_rank
                else pm.ADVI(start_sigma={"whitened": 1.0 + np.zeros(size)})
            )
        self._step = inference.objective.step_function(
            obj_optimizer=pm.sgd(learning_rate=self._rate),
            total_grad_norm_constraint=3.0 * size,
            score=True,  # Without it, PyMC gives every step the same noise.
        )
        self._moments = pytensor.function([], [inference.approx.mean, inference.approx.cov])
        self._first_values = {each: each.get_value() for each in self._step.get_shared()}

    def fit(
        self,
        gradient: Callable[[np.ndarray], np.ndarray],
        iterations: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the fitted normal's mean, and a root of its covariance."""
        _Gradient.function = staticmethod(gradient)
        for variable, value in self._first_values.items():
            is_generator = isinstance(value, np.random.Generator)
            variable.set_value(rng.spawn(1)[0] if is_generator else copy.copy(value), borrow=True)
        for rate in np.geomspace(_FIRST_RATE, _LAST_RATE, iterations):
            self._rate.set_value(rate, borrow=True)
            self._step()
        mean, covariance = self._moments()
        return mean, np.linalg.cholesky(covariance)


@cache
def _advi(size: int, full_rank: bool) -> _Advi:
    with compiling(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode|Cannot cache compiled")
        return _Advi(size, full_rank)
