"""f_θ, compiled for batches of rows."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.basic import Variable

from pmbandit.model.checks.signs import Signs
from pmbandit.model.checks.structure import is_affine, strip_links
from pmbandit.model.functions.native import averaged, compiled, compiling, for_each
from pmbandit.model.graphs.basic import substitute
from pmbandit.model.graphs.constants import loosened
from pmbandit.model.graphs.indexing import guarded
from pmbandit.model.graphs.rewrites import gradient, without_blas
from pmbandit.model.meaning.expressions import Expressions
from pmbandit.model.meaning.parameters import Parameters
from pmbandit.rows.schema import Column

_BLOCK = 128


class Reward:
    """A per-row quantity as a function of flat natural θ and one array for each of `columns`.

    Arrays must be checked, writable, C-ordered float64. The first one gives the number of rows,
    so a quantity that reads no column still takes one, whose values do not matter.
    """

    def __init__(
        self,
        expression: Variable,
        expressions: Expressions,
        parameters: Parameters,
        columns: Sequence[Column],
        signs: Signs,
    ) -> None:
        self.expression = expression
        self._expressions, self._parameters, self._signs = expressions, parameters, signs
        self.read = tuple(expressions.columns_read([expression], columns))
        self.columns = self.read or tuple(columns[:1])
        self._predictors: dict[frozenset[Column], Reward] = {}
        self._gradients: dict[tuple[Column, ...], Callable[..., Any]] = {}
        self._mean_gradients: dict[tuple[Column, ...], Callable[..., Any]] = {}
        self._is_linear: dict[frozenset[Column], bool] = {}

    @cached_property
    def function(self) -> Callable[..., tuple[np.ndarray]]:
        return self._in_blocks(self._compiled, lambda parts: (np.hstack([p for (p,) in parts]),))

    @cached_property
    def for_each(self) -> Callable[..., np.ndarray]:
        """`function` for a matrix of θ, which gives a matrix."""
        return self._in_blocks(for_each(self._compiled, len(self.columns)), np.hstack)

    def gradient_function(self, columns: tuple[Column, ...]) -> Callable[..., Any]:
        """Return a function of the same arguments that gives the gradient in each of `columns`."""
        if columns not in self._gradients:
            inputs, output = self._graph()
            with compiling():
                total = rewrite_pregrad(output.sum())
                outputs = [gradient(total, inputs[1 + self.columns.index(c)]) for c in columns]
            self._gradients[columns] = compiled(inputs, outputs)
        return self._gradients[columns]

    def mean_gradient(self, columns: tuple[Column, ...]) -> Callable[..., Any]:
        """Return the same for a matrix of θ, averaged over them."""
        if columns not in self._mean_gradients:
            function = self.gradient_function(columns)
            self._mean_gradients[columns] = averaged(function, len(self.columns), len(columns))
        return self._mean_gradients[columns]

    def predictor(self, actions: Collection[Column]) -> "Reward":
        """Return this reward without the outer links that are increasing in the `actions`."""
        key = frozenset(actions)
        if key not in self._predictors:
            inner = strip_links(self.expression, self._inputs(key), self._signs)
            self._predictors[key] = (
                self
                if inner is self.expression
                else Reward(inner, self._expressions, self._parameters, self.columns, self._signs)
            )
        return self._predictors[key]

    def is_linear(self, columns: Collection[Column]) -> bool:
        key = frozenset(columns)
        if key not in self._is_linear:
            self._is_linear[key] = is_affine(self.expression, self._inputs(key), self._signs)
        return self._is_linear[key]

    @cached_property
    def _compiled(self) -> Callable[..., tuple[np.ndarray]]:
        inputs, output = self._graph()
        return compiled(inputs, [output])

    def _in_blocks(self, function: Callable[..., Any], joined: Callable[..., Any]) -> Any:
        """A Gaussian process makes a matrix of rows by anchors, so it takes few rows at a time."""
        if not self._parameters.theta_layout.slots[-1].is_open:
            return function

        def blockwise(theta: np.ndarray, *columns: np.ndarray) -> Any:
            starts = range(0, max(len(columns[0]), 1), _BLOCK)
            return joined([function(theta, *(c[s : s + _BLOCK] for c in columns)) for s in starts])

        return blockwise

    def _inputs(self, columns: Collection[Column]) -> list[Variable]:
        return [self._expressions.inputs[column.name] for column in columns]

    def _graph(self) -> tuple[list[Variable], Variable]:
        layout = self._parameters.theta_layout
        theta = layout.symbol()
        placeholders = list(self._parameters.natural_values)
        columns = {column.name: self._expressions.inputs[column.name] for column in self.columns}
        inputs = list(columns.values())
        outputs = self._expressions.on_rows([self.expression], columns, inputs[0].shape[0])
        outputs = substitute(outputs, dict(zip(placeholders, layout.split(theta), strict=True)))
        with compiling():
            (output,) = loosened(without_blas(guarded(outputs, inputs, np.nan)))
        return [theta, *inputs], pt.cast(output, "float64")
