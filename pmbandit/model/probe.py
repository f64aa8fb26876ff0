"""Try a model on made-up rows, to learn its index ranges and prove its rows independent."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from pytensor.graph.basic import Variable

from pmbandit.errors import ModelError
from pmbandit.history.schema import Column
from pmbandit.model.expressions import PINNED_ROWS, Expressions
from pmbandit.model.graph import Interpreted, bare, substitute
from pmbandit.model.indexing import guarded, lookups
from pmbandit.model.parameters import Parameters
from pmbandit.model.roles import COUPLED_ROWS

_PROBE_ROWS = 5
_EVALUATION_ERRORS = (ValueError, TypeError, AssertionError, IndexError)


class Probe:
    """Evaluates expressions of θ and the columns near the initial point."""

    def __init__(self, expressions: Expressions, parameters: Parameters) -> None:
        self._expressions = expressions
        self._parameters = parameters
        self.start = parameters.start
        self._rng = np.random.default_rng(0)

    def with_levels(self, columns: Sequence[Column], outputs: Sequence[Variable]) -> list[Column]:
        """Give each column that is an index the length of the shortest axis that it picks from."""
        names = {variable: name for name, variable in self._expressions.inputs.items()}
        direct = [lookup for lookup in lookups(outputs) if bare(lookup.index) in names]
        if not direct:
            return list(columns)
        latent = self._expressions.latent_draws(self._parameters.per_row)
        lengths = self.function(substitute([lookup.length for lookup in direct], latent))
        try:
            zeros = [np.zeros((_PROBE_ROWS, *column.shape)) for column in columns]
            found = lengths(self.start, *zeros)
        except _EVALUATION_ERRORS as error:
            raise _pinned("The model", error) from error
        levels: dict[str, int] = {}
        for lookup, length in zip(direct, found, strict=True):
            name = names[bare(lookup.index)]
            levels[name] = min(int(length), levels.get(name, int(length)))
        columns = [replace(column, levels=levels.get(column.name)) for column in columns]
        # Labels that were broadcast along a longer axis do not name its positions.
        return [replace(c, labels=()) if len(c.labels) < (c.levels or 0) else c for c in columns]

    def check_rows(
        self, columns: Sequence[Column], outputs: Mapping[str, Variable]
    ) -> tuple[int, ...]:
        """Require each output to give a row the same alone as in a batch.

        Returns the shape of one row of the last output.
        """
        shape: tuple[int, ...] = ()
        inputs = list(self._expressions.inputs.values())
        for name, output in outputs.items():
            function = self.function(guarded([output], inputs, np.nan))
            for scale in (1.0, 10.0):
                # Jitter, since a coefficient of zero would hide what it multiplies.
                position = self.start.copy()
                size = self._parameters.position_layout.continuous_size
                position[:size] += self._rng.uniform(-0.5, 0.5, size)
                rows = [self._made_up(column, scale) for column in columns]
                try:
                    (together,) = function(position, *rows)
                    alone = [
                        function(position, *(values[[row]] for values in rows))[0]
                        for row in range(_PROBE_ROWS)
                    ]
                except _EVALUATION_ERRORS as error:
                    raise _pinned(name, error) from error
                _compare(name, together, alone)
                shape = together.shape[1:]
        return shape

    def function(self, outputs: Sequence[Variable]) -> Interpreted:
        """Return `outputs` as a function of a position and of every column."""
        inputs = [self._parameters.position, *self._expressions.inputs.values()]
        return Interpreted(inputs, substitute(outputs, self._parameters.natural_values))

    def _made_up(self, column: Column, scale: float) -> np.ndarray:
        shape = (_PROBE_ROWS, *column.shape)
        if column.levels is not None:
            return self._rng.integers(column.levels, size=shape).astype(float)
        if column.is_integer:
            return self._rng.integers(2, size=shape) + (0.0 if column.is_outcome else scale // 10)
        return self._rng.uniform(0.1, 0.9, shape) * scale


def _pinned(name: str, error: Exception) -> ModelError:
    return ModelError(PINNED_ROWS.format(name=name, cause=str(error).splitlines()[0]))


def _compare(name: str, together: np.ndarray, alone: list[np.ndarray]) -> None:
    if together.shape[:1] != (_PROBE_ROWS,) or alone[0].shape != (1, *together.shape[1:]):
        raise ModelError(
            f"{name} must have one value a row, but has shape {together.shape} on {_PROBE_ROWS} "
            f"rows and {alone[0].shape} on one. Index a per-arm variable by its column, as in "
            "mu[arm]; keep the outcome and its predictor the same shape; and in place of "
            "gp.Marginal or another joint likelihood, use pmbandit.priors with a pm.Normal."
        )
    separate = np.concatenate(alone)
    # One row's invalid parameter rightly makes a whole batch impossible.
    is_finite = np.isfinite(together) & np.isfinite(separate)
    if not np.allclose(together[is_finite], separate[is_finite], rtol=1e-6, atol=1e-9):
        raise ModelError(COUPLED_ROWS.format(name=name))
