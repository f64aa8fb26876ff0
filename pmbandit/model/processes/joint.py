"""The density that MCMC runs on, when a model has Gaussian processes.

A marginal process is integrated out. A latent one has a value at each distinct input, and those
are written as a linear function of standard normals, as PyMC writes them. But the function here
whitens an approximation of their posterior, and not their prior, which removes the funnel between
them and the hyperparameters. Any approximation leaves the density exact. It is given by *sites*:
for each input, a Gaussian factor that stands in for the likelihood of the rows there.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.basic import Variable

from pmbandit.model.adopt.replacing import replaced
from pmbandit.model.compiled import CompiledModel
from pmbandit.model.functions import native
from pmbandit.model.functions.density import per_row
from pmbandit.model.functions.prior import PriorDraws
from pmbandit.model.graphs.basic import Interpreted, reads, substitute
from pmbandit.model.graphs.constants import loosened
from pmbandit.model.graphs.indexing import guarded
from pmbandit.model.graphs.rewrites import gradient
from pmbandit.model.meaning.expressions import Expressions
from pmbandit.model.meaning.parameters import find_parameters
from pmbandit.model.processes.rewriting import Process
from pmbandit.rows.schema import Block, Column, Schema
from pmbandit.rows.table import empty_table

_LEAST_JITTER = 1e-10
"""A latent process's jitter is at least this share of its variance, so that it can be factored."""


class Inputs(NamedTuple):
    """A process's distinct inputs, as a block of the table. Only a latent one reads the sites."""

    weights: Any
    """Each is 1, or less while the rows are tempered."""
    cells: Any
    precisions: Any
    """Of the sites."""
    shifts: Any
    """The sites' means times their precisions, where the hyperparameters' position is 0."""
    slopes: Any
    """How `shifts` change with that position, as they must with an intercept."""


class JointModel(CompiledModel):
    """What a sampler needs of a model, over the hyperparameters and `capacity` latent values each.

    Its table has the model's own blocks, each with one more column for each process: the number of
    the row's input. A block of `Inputs` for each process follows. The rows' likelihood is not a
    sum, so a table must always hold all of them.
    """

    is_log_concave = False

    def __init__(self, model: CompiledModel, capacity: int) -> None:
        self.outer, self.python_ops = model, model.python_ops
        self._read(model, capacity)
        self.layout = self.parameters.theta_layout
        self.prior = PriorDraws(self.expressions, self.parameters)
        self.hyper_size = self.parameters.position_layout.size - sum(
            slot.span.stop - slot.span.start for slot in self.layout.slots[self._hyper_count :]
        )
        """The hyperparameters come first in a position, and this is their length."""
        self.schema = self._schema()
        self.no_rows = empty_table(self.schema, potentials=False)
        self._arrays = [
            [
                pt.vector(dtype="float64"),
                *(pt.tensor(dtype="float64", shape=(None, *c.shape)) for c in block.columns),
            ]
            for block in self.schema.blocks
        ]
        self._inputs = [Inputs(*block) for block in self._arrays[len(model.schema.blocks) :]]
        self._flat_arrays = [array for block in self._arrays for array in block]

    def _read(self, model: CompiledModel, capacity: int) -> None:
        """Copy the model with each process's values as a column, and standard normals for them."""
        values = {
            each.path: pytensor.shared(np.zeros(0), f"values of {each.name}")
            for each in model.processes
        }
        self.source, _ = replaced(model.source, values, model.parameters.variables[-1:])
        self._hyper_count = len(self.source.free_RVs)
        latent = [each for each in model.processes if not each.is_marginal]
        self.is_fixed = not (self._hyper_count or latent)
        """Whether there is nothing for MCMC to draw."""
        with self.source:
            self._normals = {e: pm.Normal(f"{e.name} whitened", shape=capacity) for e in latent}
            if self.is_fixed:
                pm.Normal("nothing")  # The rest of this class then has a position to read.
        columns = {data: Column(data.name, start=0) for data in values.values()}
        potentials = {
            self.source[potential.name]: substitute([term], values)[0]
            for potential, term in model.roles.likelihood_potentials.items()
        }
        self.roles = replace(
            model.roles, columns=model.roles.columns | columns, likelihood_potentials=potentials
        )
        static_values = dict(model.expressions.static_values)
        self.expressions = Expressions(self.source, self.roles, static_values)
        self.parameters = find_parameters(self.expressions)
        self._value_names = [data.name for data in values.values()]
        terms = {term.name: term for term in self.expressions.terms()}
        self.terms = {block: [terms[t.name] for t in own] for block, own in model.terms.items()}

    def _schema(self) -> Schema:
        numbers = tuple(Column(name, 0) for name in self._value_names)
        blocks = [Block(b.columns + numbers, b.outcomes) for b in self.outer.schema.blocks]
        for process in self.outer.processes:
            width = sum(column.width for column in self.columns_of(process))
            shapes = {"cells": (width,), "precisions": (), "shifts": ()}
            shapes["slopes"] = (self.hyper_size,)
            blocks.append(Block(tuple(Column(name, 0, s) for name, s in shapes.items()), ()))
        return Schema((), tuple(blocks))

    def columns_of(self, process: Process) -> list[Column]:
        """Return the columns that a process's kernel reads."""
        return [self.outer.schema.by_name[data.name] for data in process.inputs]

    def is_read_by(self, process: Process, block: Block) -> bool:
        name = self._value_names[self.outer.processes.index(process)]
        return self.expressions.inputs[name] in reads(t.log_density for t in self.terms[block])

    @cached_property
    def density(self) -> native.CFunction:
        with native.compiling():
            values, log_likelihood = self._latent_values()
            log_likelihood += self._log_likelihood(values)
            inputs = [self.parameters.position, *self._flat_arrays, pt.vector(dtype="float64")]
            if self.parameters.log_potentials is not None:
                log_likelihood += (inputs[-1] * self.parameters.log_potentials).sum()
            outputs = self._by_position([self.parameters.log_prior, log_likelihood])
            outputs = rewrite_pregrad(loosened(guarded(outputs, inputs[1:], -np.inf)))
            outputs.append(gradient(outputs[0] + outputs[1], inputs[0]))
            return native.CFunction(inputs, [pt.cast(v, "float64") for v in outputs], self.schema)

    @cached_property
    def observations(self) -> Interpreted:
        """From a position and a table's arrays, give what is known of each process at its inputs.

        That is a value and a precision for each, process after process.
        """
        values, _ = self._latent_values()
        outputs = []
        for process, inputs in zip(self.outer.processes, self._inputs, strict=True):
            if process.is_marginal:
                outputs += self._averages(process, values)[:2]
            else:
                outputs += [values[process], 1 / self._covariance(process, inputs)[1]]
        arguments = [self.parameters.position, *self._flat_arrays]
        return Interpreted(arguments, self._by_position(outputs))

    @cached_property
    def prior_factors(self) -> Interpreted:
        """From the same arguments, give the Cholesky factor of each latent process's prior."""
        factors = [self._prior_factor(process) for process in self._normals]
        inputs = [self.parameters.position, *self._flat_arrays]
        return Interpreted(inputs, self._by_position(factors))

    @cached_property
    def likelihood_slopes(self) -> Interpreted:
        """Given the latent values too, give the log likelihood and its gradient in each's."""
        values = {process: pt.vector(dtype="float64") for process in self._normals}
        (total,) = rewrite_pregrad(self._by_position([self._log_likelihood(values)]))
        inputs = [self.parameters.position, *self._flat_arrays, *values.values()]
        return Interpreted(inputs, [total, *(gradient(total, v) for v in values.values())])

    def _by_position(self, outputs: Sequence[Variable]) -> list[Variable]:
        return substitute(outputs, self.parameters.natural_values)

    def _inputs_of(self, process: Process) -> Inputs:
        return self._inputs[self.outer.processes.index(process)]

    def _covariance(self, process: Process, inputs: Inputs) -> tuple[Variable, Variable]:
        """Return the kernel at a process's inputs, and the jitter that a latent one adds."""
        (matrix,) = self.expressions.given_theta([process.kernel_at(inputs.cells)])
        return matrix, process.jitter + _LEAST_JITTER * pt.diagonal(matrix) + 1e-100

    def _prior_factor(self, process: Process) -> Variable:
        matrix, jitter = self._covariance(process, self._inputs_of(process))
        return _cholesky(matrix + pt.eye(jitter.shape[0]) * jitter)

    def _latent_values(self) -> tuple[dict[Process, Variable], Variable]:
        """Return the values, and by how much their log prior exceeds that of the normals."""
        values, excess = {}, pt.zeros(())
        for process, rv in self._normals.items():
            inputs, factor = self._inputs_of(process), self._prior_factor(process)
            normals = self.expressions.natural[rv][: factor.shape[0]]
            moved = (inputs.slopes * self.parameters.position[: self.hyper_size]).sum(axis=1)
            precisions, shifts = (
                inputs.weights * v for v in (inputs.precisions, inputs.shifts + moved)
            )
            root = _cholesky(pt.eye(factor.shape[0]) + factor.T @ (precisions[:, None] * factor))
            centred = _solved(root, (factor * shifts[:, None]).sum(axis=0), lower=True) + normals
            whitened = _solved(root.T, centred, lower=False)
            values[process] = (factor * whitened).sum(axis=1)
            excess += (normals**2 - whitened**2).sum() / 2 - pt.log(pt.diagonal(root)).sum()
        return values, excess

    def _log_likelihood(self, values: dict[Process, Variable]) -> Variable:
        """Return that of the rows given the latent values, with the rest integrated out."""
        marginal = {each.name: each for each in self.outer.processes if each.is_marginal}
        total = pt.zeros(())
        for block, terms in self.terms.items():
            if plain := [term for term in terms if term.name not in marginal]:
                weights, on_rows = self._block(block, values)
                total += (weights * on_rows([per_row(plain)])[0]).sum()
        for process in marginal.values():
            means, precisions, within = self._averages(process, values)
            matrix, _ = self._covariance(process, self._inputs_of(process))
            scales = pt.sqrt(precisions)
            root = _cholesky(pt.eye(scales.shape[0]) + scales[:, None] * matrix * scales)
            between = (_solved(root, scales * means, lower=True) ** 2).sum() / 2
            total += within - between - pt.log(pt.diagonal(root)).sum()
        return total

    def _averages(self, process: Process, values: dict[Process, Variable]) -> list[Variable]:
        """Pool a marginal process's rows by input.

        Returns the residuals' mean and its precision, and the rows' log likelihood about it.
        """
        rv, number = self.source[process.name], self.outer.processes.index(process)
        block = next(b for b, terms in self.terms.items() if rv.name in [t.name for t in terms])
        weights, on_rows = self._block(block, values)
        mean, sd = rv.owner.op.dist_params(rv.owner)
        observed = self.source.rvs_to_values[rv]
        residuals, sd = on_rows(self.expressions.given_theta([observed - mean, sd]))
        index, zeros = self._numbers(block)[number], pt.zeros_like(self._inputs[number].weights)
        precisions = zeros[index].inc(weights / sd**2) + 1e-100
        means = zeros[index].inc(weights / sd**2 * residuals) / precisions
        within = -(weights * (((residuals - means[index]) / sd) ** 2 / 2 + pt.log(sd))).sum()
        return [means, precisions, within]

    def _numbers(self, block: Block) -> list[Variable]:
        """Return, for each process, the number of each row's input."""
        arrays = self._arrays[self.outer.schema.blocks.index(block)]
        return [array.astype("int64") for array in arrays[1 + len(block.columns) :]]

    def _block(
        self, block: Block, values: dict[Process, Variable]
    ) -> tuple[Variable, Callable[[Sequence[Variable]], list[Variable]]]:
        """Return a block's weights, and a function that evaluates expressions on its rows."""
        weights, *arrays = self._arrays[self.outer.schema.blocks.index(block)]
        columns = {column.name: array for column, array in zip(block.columns, arrays, strict=False)}
        by_process = zip(self.outer.processes, self._value_names, self._numbers(block), strict=True)
        columns |= {name: values[each][index] for each, name, index in by_process if each in values}
        return weights, lambda outputs: self.expressions.on_rows(outputs, columns, weights.shape[0])


def _cholesky(matrix: Variable) -> Variable:
    """LAPACK refuses an empty matrix, so this and `_solved` add a row of the identity."""
    return pt.linalg.cholesky(_padded(matrix))[:-1, :-1]


def _solved(triangle: Variable, vector: Variable, *, lower: bool) -> Variable:
    padded = pt.concatenate([vector, pt.zeros(1)])
    return pt.linalg.solve_triangular(_padded(triangle), padded, lower=lower)[:-1]


def _padded(matrix: Variable) -> Variable:
    return pt.eye(matrix.shape[0] + 1)[:-1, :-1].set(matrix)
