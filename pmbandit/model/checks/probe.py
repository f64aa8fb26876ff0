"""Try a model on made-up rows, to learn its index ranges and what its graph leaves open."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors

from pmbandit.errors import ModelError
from pmbandit.model.checks.independence import RUNS_ALONG, judge_rows
from pmbandit.model.checks.joint import WALK
from pmbandit.model.checks.rowfacts import UNSURE, Coupled, Fact, PerRow
from pmbandit.model.graphs.basic import Interpreted, bare, nodes, reads, substitute
from pmbandit.model.graphs.indexing import guarded, lookups
from pmbandit.model.meaning.expressions import PINNED_ROWS, Expressions
from pmbandit.model.meaning.parameters import Parameters
from pmbandit.rows.schema import Column

_COUPLED_ROWS = (
    "{name} couples the rows: it {cause}. A row must have the same value whatever rows come with "
    "it. Use fixed numbers, as in (x - 10.0) / 2.0, and give each lag of an adstock, a running "
    "total or a date a context column of its own. An adstock's reward must then count its later "
    "effect too: see 'Carry-over' in the cookbook."
)
_LATENT_PROCESS = (
    " If the cause is a Gaussian process, write it as gp.Latent with one output, or as gp.HSGP."
)
_SHOWN_BY_TRIAL = "gives a row another value when the other rows are reordered or left out"

_FEW_ROWS = 5
_MANY_ROWS = 101
_MOST_ROWS = 2500
"""A graph may hold a matrix of every pair of rows."""
_LARGEST_VALUE = 1e9
_TRIED_POSITIONS = 40
_EVALUATION_ERRORS = (ValueError, TypeError, AssertionError, IndexError)


class Probe:
    """Evaluates expressions of θ and the columns around the initial point."""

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
            zeros = [np.zeros((_FEW_ROWS, *column.shape)) for column in columns]
            found = lengths(self.start, *zeros)
        except _EVALUATION_ERRORS as error:
            raise _pinned("The model", error) from error
        levels = {column.name: column.levels for column in columns if column.levels}
        for lookup, length in zip(direct, found, strict=True):
            name = names[bare(lookup.index)]
            levels[name] = min(int(length), levels.get(name, int(length)))
        columns = [replace(column, levels=levels.get(column.name)) for column in columns]
        # Labels that were broadcast along a longer axis do not name its positions.
        return [replace(c, labels=()) if len(c.labels) < (c.levels or 0) else c for c in columns]

    def check_rows(
        self, columns: Sequence[Column], outputs: Mapping[str, Variable]
    ) -> tuple[int, ...]:
        """Require each output to give a row the same alone as in a batch, by proof or by trial.

        Returns the shape of one row of the last output.
        """
        shape: tuple[int, ...] = ()
        inputs = list(self._expressions.inputs.values())
        latent = {self._expressions.natural[rv] for rv in self._parameters.per_row}
        known: dict[Variable, Fact] = {column: PerRow(0) for column in inputs}
        for rv, axis in self._parameters.per_row.items():
            alone: dict[Variable, Fact] = {self._expressions.natural[rv]: PerRow(axis)}
            if RUNS_ALONG in judge_rows(list(outputs.values()), alone):
                raise ModelError(WALK.format(name=rv.name))
        facts = judge_rows(list(outputs.values()), known | dict.fromkeys(latent, UNSURE))
        for (name, output), fact in zip(outputs.items(), facts, strict=True):
            is_latent = bool(latent & reads([output]))
            if isinstance(fact, Coupled) and output.ndim:
                message = _COUPLED_ROWS + _LATENT_PROCESS * is_latent
                raise ModelError(message.format(name=name, cause=fact.cause))
            if is_latent:
                continue  # θ alone gives it no value.
            is_proved = fact == PerRow(0)
            function = self.function(
                guarded([output if is_proved else _unchecked(output)], inputs, np.nan)
            )
            shape = self._row_shape(name, function, columns)
            if not is_proved:
                self._try_rows(name, function, columns, _numbers_in(output))
        return shape

    def ever_holds(self, condition: Variable, columns: Sequence[Column]) -> bool:
        """Say whether a condition holds on made-up rows at any of some widely spread positions."""
        latent = self._expressions.latent_draws(self._parameters.per_row)
        function = self.function(substitute([condition], latent))
        for spread in np.linspace(0, 8, _TRIED_POSITIONS):
            rows = [self._made_up(column, _FEW_ROWS) for column in columns]
            with suppress(*_EVALUATION_ERRORS):
                if function(self._jittered(spread), *rows)[0]:
                    return True
        return False

    def function(self, outputs: Sequence[Variable]) -> Interpreted:
        """Return `outputs` as a function of a position and of every column."""
        inputs = [self._parameters.position, *self._expressions.inputs.values()]
        return Interpreted(inputs, substitute(outputs, self._parameters.natural_values))

    def _row_shape(
        self, name: str, function: Interpreted, columns: Sequence[Column]
    ) -> tuple[int, ...]:
        try:
            several, one = (
                function(self.start, *(self._made_up(c, count) for c in columns))[0].shape
                for count in (_FEW_ROWS, 1)
            )
        except _EVALUATION_ERRORS as error:
            raise _pinned(name, error) from error
        if several[:1] != (_FEW_ROWS,) or one != (1, *several[1:]):
            raise ModelError(
                f"{name} must have one value a row, but has shape {several} on {_FEW_ROWS} rows "
                f"and {one} on one. Index a per-arm variable by its column, as in mu[arm]; keep "
                "the outcome and its predictor the same shape; and in place of a joint "
                "likelihood, observe a pm.Normal for each row."
            )
        return several[1:]

    def _try_rows(
        self, name: str, function: Interpreted, columns: Sequence[Column], numbers: np.ndarray
    ) -> None:
        """Look for coupling on ordinary rows, and then on rows of rare values.

        The graph's own `numbers` hint at how long a lag it may have, and at its thresholds.
        """
        whole = np.abs(numbers[numbers % 1 == 0])
        count = _MANY_ROWS + int(whole[whole <= _MOST_ROWS].max(initial=0))
        try:
            for scale, size in ((1.0, count), (10.0, _MANY_ROWS)):
                self._compare(name, function, [self._made_up(c, size, scale) for c in columns])
        except _EVALUATION_ERRORS as error:
            raise _pinned(name, error) from error
        for odd in [*([column] for column in columns), columns]:
            rows = [
                self._rare(c, numbers) if c in odd else self._made_up(c, _MANY_ROWS)
                for c in columns
            ]
            try:
                self._compare(name, function, rows)
            except ModelError:
                raise
            except _EVALUATION_ERRORS:
                continue  # Such values may be outside an op's domain.

    def _compare(self, name: str, function: Interpreted, rows: list[np.ndarray]) -> None:
        # Jitter, since a coefficient of zero would hide what it multiplies.
        position = self._jittered(0.5)
        (together,) = function(position, *rows)
        for picked in self._selections(len(rows[0])):
            (apart,) = function(position, *(values[picked] for values in rows))
            if apart.shape != together[picked].shape or _differ(together[picked], apart):
                raise ModelError(_COUPLED_ROWS.format(name=name, cause=_SHOWN_BY_TRIAL))

    def _selections(self, count: int) -> Iterator[np.ndarray]:
        """Yield a permutation, a sample with repeats, and ever smaller subsets."""
        yield self._rng.permutation(count)
        yield self._rng.integers(count, size=count // 2)
        for size in (8, 2, 1, 1):
            yield self._rng.choice(count, size, replace=False)

    def _jittered(self, spread: float) -> np.ndarray:
        position, size = self.start.copy(), self._parameters.position_layout.continuous_size
        position[:size] += self._rng.uniform(-spread, spread, size)
        return position

    def _made_up(self, column: Column, count: int, scale: float = 1.0) -> np.ndarray:
        shape = (count, *column.shape)
        if column.levels is not None:
            return self._rng.integers(column.levels, size=shape).astype(float)
        if column.is_integer:
            return self._rng.integers(2, size=shape) + (0.0 if column.is_outcome else scale // 10)
        return self._rng.uniform(0.1, 0.9, shape) * scale

    def _rare(self, column: Column, numbers: np.ndarray) -> np.ndarray:
        """Return values at and around `numbers`, zero, and sizes from tiny to huge."""
        if column.levels is not None or column.is_flag:
            return self._made_up(column, _MANY_ROWS)
        sizes = np.outer([-1, 0, 1], 10.0 ** np.arange(-3, 4)).ravel()
        values = np.concatenate([sizes, numbers, numbers - 1, numbers + 1, 2 * numbers])
        values = self._rng.choice(values, (_MANY_ROWS, *column.shape))
        return np.abs(values).round() if column.is_integer else values


def _unchecked(output: Variable) -> Variable:
    """Drop the checks of parameters, by which one invalid row would hide all the others."""
    checks = [node for node in nodes([output]) if isinstance(node.op, CheckParameterValue)]
    for check in reversed(checks):
        (output,) = substitute([output], {check.outputs[0]: check.inputs[0]})
    return output


def _numbers_in(output: Variable) -> np.ndarray:
    constants = [np.asarray(v.data) for v in ancestors([output]) if isinstance(v, Constant)]
    scalars = [c.item() for c in constants if c.size == 1 and c.dtype.kind in "iuf"]
    numbers = np.array([*scalars, *(len(c) for c in constants if c.ndim == 1)], dtype=float)
    return np.unique(numbers[np.abs(numbers) <= _LARGEST_VALUE])


def _differ(first: np.ndarray, second: np.ndarray) -> bool:
    if not (np.isfinite(first).any() and np.isfinite(second).any()):
        return False  # One index or outcome that is out of range may spoil a whole batch.
    is_known = ~(np.isnan(first) | np.isnan(second))
    return not np.allclose(first[is_known], second[is_known], rtol=1e-6, atol=1e-7)


def _pinned(name: str, error: Exception) -> ModelError:
    if isinstance(error, ModelError):
        return error
    return ModelError(PINNED_ROWS.format(name=name, cause=str(error).splitlines()[0]))
