"""The kernels of a model's Gaussian processes, compiled."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt

from pmbandit.model.functions import native
from pmbandit.model.graphs.basic import reads, substitute
from pmbandit.model.graphs.constants import loosened
from pmbandit.model.graphs.indexing import guarded
from pmbandit.model.meaning.expressions import Expressions
from pmbandit.model.meaning.parameters import Parameters
from pmbandit.model.processes.rewriting import Process


class Covariance:
    """From the hyperparameters, as the start of a flat θ, and some inputs, to their covariance."""

    def __init__(self, process: Process, expressions: Expressions, parameters: Parameters) -> None:
        theta, cells = pt.vector(dtype="float64"), pt.matrix(dtype="float64")
        (matrix,) = expressions.given_theta([process.kernel_at(cells)])
        self.is_fixed = not reads([matrix]).intersection(parameters.natural_values)
        """Whether it has no hyperparameter."""
        pieces = zip(parameters.natural_values, parameters.theta_layout.split(theta), strict=True)
        with native.compiling():
            outputs = loosened(guarded(substitute([matrix], dict(pieces)), [cells], np.nan))
        self._function: Callable[..., Any] = native.compiled([theta, cells], outputs)

    def __call__(self, theta: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return self._function(np.array(theta), np.array(cells, order="C"))[0]
