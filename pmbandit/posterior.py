"""Rows, and a sampler that is kept in step with them."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmbandit.actions.covering import Scope, points_of
from pmbandit.errors import ModelError, SamplerError, SamplerWarning, warn
from pmbandit.model import CompiledModel
from pmbandit.model.graphs.python_ops import reporting
from pmbandit.options import require_cells
from pmbandit.rows.compression import GrowingRows, compressed
from pmbandit.rows.points import Points
from pmbandit.samplers.auto import Plan, plan_for
from pmbandit.samplers.chain import Chain
from pmbandit.samplers.diagnostics.impossible import impossible_row
from pmbandit.samplers.drift.ages import Span, Stamps
from pmbandit.samplers.drift.discount import Discounted
from pmbandit.samplers.drift.window import Window
from pmbandit.samplers.functions import FunctionSampler, carried_on
from pmbandit.samplers.initial import candidates
from pmbandit.samplers.lanes import side_by_side
from pmbandit.samplers.particles import Particles
from pmbandit.samplers.pool import Pool, Quality, Rows
from pmbandit.samplers.processes.chain import ProcessChain, ProcessSampler
from pmbandit.samplers.protocol import (
    Draw,
    Draws,
    ImpossibleRows,
    Sampler,
    SamplerOption,
    SamplerState,
    Step,
)
from pmbandit.samplers.settings import REUSE
from pmbandit.samplers.smc import SMC, SmcChain
from pmbandit.samplers.target import Target


class Posterior(NamedTuple):
    """The posterior given some rows. It is a value: learning and drawing return the next one."""

    model: CompiledModel
    plan: Plan
    rows: Rows
    state: SamplerState | None = None
    pool: Pool | None = None
    points: Points | None = None
    """Where draws of a Gaussian process must be right. Their mean is right everywhere."""

    @classmethod
    def of(
        cls, model: CompiledModel, sampler: SamplerOption, span: Span | None = None
    ) -> "Posterior":
        """Return the posterior given no rows."""
        plan = plan_for(model, sampler)
        if model.python_ops:
            speed = f"; {' and '.join(model.python_ops)} can only run at Python's speed"
            plan, cls = replace(plan, reason=plan.reason + speed), _Reporting
        schema = model.schema
        if isinstance(plan.sampler, FunctionSampler):  # It may weigh each row by itself.
            schema = replace(schema, merges_rows=False)
        if span is None:
            return cls(model, plan, GrowingRows.empty(schema))
        if span.is_half_life:
            return cls(model, plan, Discounted.empty(model, schema, span))
        return cls(model, plan, Window.empty(model, schema, plan.sampler, span))

    @property
    def is_approximate(self) -> bool:
        return isinstance(self.plan.sampler, FunctionSampler)

    def covering(self, scopes: Iterable[Scope]) -> "Posterior":
        """Say where the next draws will be evaluated, which a Gaussian process has to know."""
        if not self.model.processes:
            return self
        return self._replace(points=points_of([*scopes], self.model.process_cells))

    def exact(self) -> "Posterior":
        """Return the posterior for reports and checks, which never rest on an approximation."""
        if not self.is_approximate:
            return self
        return self._replace(plan=plan_for(self.model, "auto"), state=None, pool=None)

    @property
    def span(self) -> Span | None:
        return None if isinstance(self.rows, GrowingRows) else self.rows.ages.span

    @property
    def sampler(self) -> tuple[Sampler | Step, str]:
        """The settings or the function in use, and the reason for them."""
        if isinstance(self.plan.sampler, FunctionSampler):
            return self.plan.sampler.step, self.plan.reason
        if isinstance(self.plan.sampler, ProcessSampler):
            return self.plan.sampler.nuts, self.plan.reason
        if isinstance(self.state, SmcChain) and self.state.settings is not self.plan.sampler:
            return self.state.settings, "it is cheaper than NUTS on a history this long"
        return self.plan.sampler, self.plan.reason

    def conditioned(
        self,
        rows: np.ndarray,
        rng: np.random.Generator,
        earlier: np.ndarray | None = None,
        stamps: Stamps | None = None,
    ) -> "Posterior":
        """Learn from checked rows, or raise if the sampler cannot take them.

        The sampler meets rows at once, so that one that it cannot take is refused instead of
        spoiling every later draw. Where rows had some outcomes already, `earlier` is those rows as
        they were. A window and a half-life read `stamps`, and move on even if no row came.
        """
        model, known, state, sampler = self.model, self.rows, self.state, self.plan.sampler
        after: Rows | None
        if isinstance(known, GrowingRows):
            if not len(rows):
                return self
            before, change, after = known.table, known.change(rows, earlier), None
        elif isinstance(known, Window):
            after = known.slid(state, rows, earlier, stamps, rng)
            if after is known:
                return self
            return self._replace(rows=after, state=carried_on(state, after.chain), pool=None)
        else:
            after, before, change = known.aged(rows, earlier, stamps)
            if after is known:
                return self
            state = None if after.is_due_to_restart else state
        try:
            if state is None:
                table = before.joined(change) if after is None else after.table
                state = carried_on(self.state, sampler.start(model, table, rng))
            else:
                state = state.condition(before, change, rng)
                is_long = before.counts[0] + change.counts[0] >= self.plan.handover
                if is_long and isinstance(state, Chain) and state.is_simple:
                    state = SmcChain(SMC(), state, has_new_rows=True)
        except ImpossibleRows:
            raise impossible_row(model, sampler, before, rows, rng) from None
        except (ModelError, SamplerError):
            if state is not None or not model.prior.improper:  # Else later rows may make it proper.
                raise
        if isinstance(known, GrowingRows):  # They grow only once the sampler has taken the rows.
            after = known.extended(rows, earlier)
        return self._replace(rows=after or known, state=state)

    def require_possible(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        """Refuse rows that will count only later, if no θ can explain them."""
        model = self.model
        if not len(rows) or self.allows(rows):
            return
        if not model.parameters.per_row:
            table = compressed(model.schema, rows, potentials=True)
            if Target(model, table).allows(next(candidates(model, rng))).any():
                return
        self.of(model, self.plan.sampler).conditioned(rows, rng)

    def without_rows(self) -> "Posterior":
        return self.of(self.model, self.plan.sampler, self.span)._replace(plan=self.plan)

    def drawn(self, rng: np.random.Generator) -> tuple["Posterior", Draw]:
        """Return the next posterior, and a draw that is independent of those before it."""
        state, draw = self._started(rng).draw(self.rows.table, rng)
        if draw.doubt:
            warn(draw.doubt, SamplerWarning)
        return self._replace(state=state), draw

    def drawn_ahead(self, rng: np.random.Generator) -> tuple["Posterior", list[Draw]]:
        """Do as `drawn` does, many times over if there is a warm chain to copy."""
        if self.state is None or self._chain is None:
            after, draw = self.drawn(rng)
            return after, [draw]
        state, draws = side_by_side(self.state, self._chain, self.rows.table, rng)
        for doubt in filter(None, (draw.doubt for draw in draws)):
            warn(doubt, SamplerWarning)
        return self._replace(state=state), draws

    def sample(self, draws: int, rng: np.random.Generator) -> Draws:
        """Return `draws` draws in each of several chains."""
        return self._started(rng).sample(self.rows.table, draws, rng)

    def _started(self, rng: np.random.Generator) -> SamplerState:
        state = self.state or self.plan.sampler.start(self.model, self.rows.table, rng)
        return state.covering(self.points) if isinstance(state, ProcessChain) else state

    def pooled(
        self,
        count: int,
        rng: np.random.Generator,
        round: float = 0,
        *,
        fewest: int = REUSE.fewest_pooled,
        effective_share: float = 0.5,
        quality: Quality = Quality.CORRELATED,
    ) -> tuple["Posterior", Pool]:
        """Return a pool of at least `count` draws, of which the given share are effective.

        It serves as many rounds as it has draws, so that its Monte Carlo error does not last.
        However small `count` is, a new pool has the `fewest` draws or more.
        """
        size, pool = max(count, fewest), self.pool
        if pool and pool.can_serve(size, round, quality) and pool.points is self.points:
            pool = pool.following(self.rows, self._chain, rng)
        else:
            pool = None
        if pool is None or not pool.particles.effective_size >= effective_share * size:
            require_cells("numbers", draws=size, parameters=self.model.layout.size)
            pool = self._pool_from_particles(size, rng, round, quality)
            if pool is None or pool.particles.effective_size < effective_share * size:
                pool = self._new_pool(size, rng, round, quality)
        if pool.doubt:
            warn(pool.doubt, SamplerWarning)
        return self._replace(pool=pool), pool

    def _pool_from_particles(
        self, size: int, rng: np.random.Generator, round: float, quality: Quality
    ) -> Pool | None:
        """Resample SMC's particles, where they serve as draws: on a long history of one region."""
        state, chain = self.state, self._chain
        if not (isinstance(state, SmcChain) and state.particles and chain and chain.is_simple):
            return None
        is_long = len(self.rows.table) > REUSE.long_history
        if not (is_long and state.particles.effective_size and quality <= Quality.CORRELATED):
            return None
        return Pool.of(state.particles.resampled(size, rng), chain, self.rows, round, quality)

    def _new_pool(
        self, size: int, rng: np.random.Generator, round: float, quality: Quality
    ) -> Pool:
        if chain := self._chain:
            return Pool.from_chain(chain, self.rows, size, round, rng, quality)
        state = self._started(rng)
        if isinstance(state, ProcessChain):
            draws = state.pooled(size, rng)
        else:
            draws = state.sample(self.rows.table, size, rng)
        thetas = np.concatenate(draws.theta)
        thetas = thetas[:: len(thetas) // size][:size].copy()
        # Without a chain they are never reweighted, so θ can stand in for their positions.
        pool = Pool(
            thetas, Particles.equal(thetas), self.rows, self.rows, round, quality, draws.doubt
        )
        return pool._replace(points=self.points)

    def thetas(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` new draws of flat θ, for a report."""
        _, pool = self._replace(pool=None).pooled(count, rng)
        return pool.thetas[pool.picks(count, rng)]

    @property
    def work_of_a_draw(self) -> float:
        """About how many rows and parameters a draw reads in all, if a chain makes it, or inf."""
        return self._chain.tuning.work_of_a_draw(self.rows.table) if self._chain else math.inf

    def allows(self, rows: np.ndarray) -> bool:
        """Say, without sampling, whether one θ is known to explain these rows and its own."""
        chain = self._chain
        table = compressed(self.model.schema, rows, potentials=False)
        return bool(chain and Target(self.model, table).allows(chain.position).all())

    @property
    def _chain(self) -> Chain | None:
        chain = self.state.chain if isinstance(self.state, SmcChain) else self.state
        return chain if isinstance(chain, Chain) else None


class _Reporting(Posterior):
    """For a model with Python ops, whose exceptions cannot pass through a kernel."""

    conditioned = reporting()(Posterior.conditioned)
    drawn = reporting()(Posterior.drawn)
    drawn_ahead = reporting()(Posterior.drawn_ahead)
    sample = reporting()(Posterior.sample)
    pooled = reporting()(Posterior.pooled)
