"""Run the usual chain on a model's joint density, and complete each draw with its functions."""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.model.functions.native import compiling
from pmbandit.model.processes.joint import JointModel
from pmbandit.model.processes.rewriting import Process
from pmbandit.progress import stop_if_abandoned
from pmbandit.rows.points import Points
from pmbandit.rows.table import Table
from pmbandit.samplers.chain import Chain
from pmbandit.samplers.diagnostics import doubts
from pmbandit.samplers.initial import candidates, impossible
from pmbandit.samplers.nuts import NUTS, first_chain
from pmbandit.samplers.processes.paths import Basis, Conditioned
from pmbandit.samplers.processes.sites import fit_first_sites, fit_sites
from pmbandit.samplers.processes.tables import (
    arrays_of,
    in_order_of_appearance,
    inputs_in,
    joint_table,
)
from pmbandit.samplers.protocol import CHAINS, Draw, Draws
from pmbandit.samplers.settings import PROCESSES
from pmbandit.samplers.target import Target


@dataclass(frozen=True)
class ProcessSampler:
    nuts: NUTS

    def start(self, model: CompiledModel, table: Table, rng: np.random.Generator) -> "ProcessChain":
        joint, rows = _laid_out(model, table)
        return ProcessChain(self.nuts, joint, rows, _opened(self.nuts, joint, rows, rng), {})


class _Increase(NamedTuple):
    """What new rows add to a log likelihood that is not a sum over the rows."""

    before: Target
    after: Target
    table: Table
    """The new rows."""

    def log_likelihoods(self, positions: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            gains = self.after.log_likelihoods(positions) - self.before.log_likelihoods(positions)
        return np.where(np.isfinite(gains), gains, -np.inf)


class ProcessChain(NamedTuple):
    nuts: NUTS
    model: JointModel
    table: Table
    """The history, laid out for `model`."""
    chain: Chain | None
    """None where positions can be drawn from their prior."""
    bases: dict[Any, Basis]
    """Those of the kernels that have no hyperparameter, for as long as they may serve."""
    points: Points | None = None
    """Where the functions will be evaluated, besides the history's rows."""

    def covering(self, points: Points | None) -> "ProcessChain":
        return self if points is self.points else self._replace(points=points, bases={})

    def condition(self, before: Table, change: Table, rng: np.random.Generator) -> "ProcessChain":
        (model, table), chain = _laid_out(self.model.outer, before.joined(change)), self.chain
        after = Target(model, table)
        if chain and model is self.model:
            fit_sites(model, table, chain.tuning.moves.regions[0].centre)
        if chain and model is self.model and after.allows(chain.position).all():
            new_rows = _Increase(Target(model, self.table), after, change)
            chain = chain.monitored(new_rows, model.no_rows, table, rng)
        else:
            chain = _opened(self.nuts, model, table, rng)
        return self._replace(model=model, table=table, chain=chain, bases={})

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["ProcessChain", Draw]:
        chain, diagnostics, doubt = self.chain, {}, None
        if chain:
            chain, (_, found, doubt) = chain.draw(self.table, rng)
            diagnostics = dict(found)
        position = chain.position if chain else self._from_prior(1, rng)
        thetas, missing = self._completed(position, 1, rng)
        diagnostics["missing_variance"] = missing
        return self._replace(chain=chain), Draw(thetas[0], diagnostics, doubt or _doubt(missing))

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        if self.chain:
            positions, statistics, doubt = self.chain.sample_positions(self.table, draws, rng)
        else:
            positions, statistics, doubt = self._from_prior(CHAINS * draws, rng), {}, None
        flat = positions.reshape(-1, positions.shape[-1])
        thetas, missing = self._completed(flat, CHAINS * draws, rng)
        return Draws(thetas.reshape(CHAINS, draws, -1), statistics, doubt or _doubt(missing))

    def pooled(self, count: int, rng: np.random.Generator) -> Draws:
        """Return `count` draws as one chain. If positions are dear, several draws share each."""
        fewest = min(PROCESSES.fewest_positions, count)
        distinct = int(np.clip(PROCESSES.pooled_work / self._work_of_a_position, fewest, count))
        chain, doubt = self.chain, None
        if chain:
            spacing, doubt = chain.tuning.mixing.roughly_needed(), chain.doubt or chain.tuning.doubt
            positions = chain.positions(self.table, distinct, rng, spacing)
        else:
            positions = self._from_prior(distinct, rng)
        thetas, missing = self._completed(positions, count, rng)
        return Draws(rng.permutation(thetas)[None], {}, doubt or _doubt(missing))

    @property
    def _work_of_a_position(self) -> float:
        """About how many operations it takes to draw one, and to find its functions' bases."""
        work, points = 1.0, min(len(self.points.rows) if self.points else 0, PROCESSES.anchors[-1])
        evaluations = self.chain.tuning.evaluations_a_draw if self.chain else 0
        for process, inputs in inputs_in(self.model, self.table).items():
            size = len(inputs.cells)
            work += evaluations * size**2 * (3 * size + 500)
            if not self.model.outer.kernel(process).is_fixed:
                work += (size + points) ** 2 * ((size + points) / 3 + 200)
        return work

    def _from_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.model.is_fixed:
            return self.model.parameters.start[None]
        return self.model.prior.exact(count, rng)[1]

    def _completed(
        self, positions: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Make `count` whole θ from some positions, and say what share of variance they lack."""
        model, outer = self.model, self.model.outer
        inputs, thetas, missing = inputs_in(model, self.table), [], []
        for position, share in zip(
            positions, np.array_split(range(count), len(positions)), strict=True
        ):
            stop_if_abandoned()
            hyper = model.constrain(position)[: outer.layout.slots[-1].span.start]
            known = model.observations(position, *arrays_of(self.table))
            parts, lacking = [np.tile(hyper, (len(share), 1))], 0.0
            for number, (process, own) in enumerate(inputs.items()):
                values, precisions = known[2 * number : 2 * number + 2]
                if found := self._conditioned(process, hyper, own.cells, precisions):
                    weights = found.weights(values, len(share), rng)
                    parts.append(self._anchor_rows(process, found.basis.anchors, weights))
                    lacking = max(lacking, found.missing_variance)
            thetas += [*np.hstack(parts)]
            missing.append(lacking)
        return outer.layout.stacked(thetas), float(np.mean(missing))

    def _conditioned(
        self, process: Process, hyper: np.ndarray, inputs: np.ndarray, precisions: np.ndarray
    ) -> Conditioned | None:
        """Condition a process on its inputs, adding points until draws lack little variance.

        Returns None if there are neither inputs nor points.
        """
        columns, kernel = self.model.columns_of(process), self.model.outer.kernel(process)
        points, probes = self.points.of(columns) if self.points else (inputs[:0], inputs[:0])
        points = in_order_of_appearance(np.concatenate([inputs, points]))[0][len(inputs) :]
        if not len(inputs) + len(points):
            return None
        for count in PROCESSES.anchors if len(probes) else [len(points)]:
            basis = self.bases.get((process, count))
            basis = basis or Basis.of(partial(kernel, hyper), inputs, points[:count], probes)
            if kernel.is_fixed:
                self.bases[process, count] = basis
            found = basis.given(precisions)
            if count >= len(points) or found.missing_variance <= PROCESSES.missing_variance:
                break
        return found

    def _anchor_rows(
        self, process: Process, anchors: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Lay out one process's anchors, under each draw's weights, as the end of flat θ."""
        processes = self.model.outer.processes
        shape = self.model.outer.layout.slots[-1].shape
        rows = np.zeros((len(weights), len(anchors), shape[-1]))
        rows[:, :, processes.index(process)] = weights
        rows[:, :, list(process.places)] = anchors
        return rows.reshape(len(weights), -1)


@lru_cache(maxsize=32)
def _joint(model: CompiledModel, capacity: int) -> JointModel:
    with compiling():
        return JointModel(model, capacity)


def _laid_out(model: CompiledModel, table: Table) -> tuple[JointModel, Table]:
    """Return the smallest joint model that has room for a history's inputs, and its table."""
    capacity, smallest = PROCESSES.least_capacity, _joint(model, PROCESSES.least_capacity)
    rows = joint_table(smallest, table)
    for process, inputs in inputs_in(smallest, rows).items():
        if not process.is_marginal and len(inputs.cells) > capacity:
            capacity = 2 ** math.ceil(math.log2(len(inputs.cells)))
    return _joint(model, capacity), rows


def _opened(nuts: NUTS, model: JointModel, table: Table, rng: np.random.Generator) -> Chain | None:
    if model.is_fixed or (not len(table) and len(model.prior.exact(1, rng)[1])):
        return None
    tried, target = fit_first_sites(model, table)[None], Target(model, table)
    # The chain's own search for a start would split the table, and this one must stay whole.
    for positions in itertools.chain([tried], candidates(model, rng)):
        if (is_allowed := target.allows(positions)).any():
            return first_chain(nuts, model, table, rng, positions[is_allowed][:1])
    raise impossible(table)


def _doubt(missing_variance: float) -> str | None:
    if missing_variance > PROCESSES.most_missing_variance:
        return doubts.TOO_SMOOTH
    return None
