"""One chain that is kept warm between rounds, and is checked as the history grows."""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.errors import SamplerError
from pmbandit.model import CompiledModel
from pmbandit.progress import interruptible
from pmbandit.rows.table import Table
from pmbandit.samplers.checks import doubts
from pmbandit.samplers.checks.appraisal import appraise
from pmbandit.samplers.checks.proper import check_proper
from pmbandit.samplers.checks.search import SearchResult, search
from pmbandit.samplers.checks.stranded import is_stranded
from pmbandit.samplers.checks.thresholds import (
    DRIFT,
    LARGE_SHOCK,
    MILD_SHOCK,
    SHARP_SHOCK,
    SOME_PARAMETERS,
)
from pmbandit.samplers.checks.watch import ModeWatch
from pmbandit.samplers.geometry import fisher, metric
from pmbandit.samplers.geometry.regions import Region
from pmbandit.samplers.kernels import sweep
from pmbandit.samplers.kernels.shock import GAIN, take_rows
from pmbandit.samplers.kernels.target import GRADIENT
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.nuts.recent import RecentDraws
from pmbandit.samplers.nuts.tuning import Tuning, diverging
from pmbandit.samplers.nuts.warmup import warm_up
from pmbandit.samplers.population import allowed_positions
from pmbandit.samplers.protocol import Draw, Draws
from pmbandit.samplers.support import densities, resolved, target_of

CHAINS = 4
_DRAWS_BETWEEN_CHAINS = 10
_PAIRS = 8


def warm_chain(
    guess: Moves, table: Table, survey: SearchResult, own: np.ndarray, rng: np.random.Generator
) -> "NutsChain":
    """Return a chain that has warmed up. The arguments are `warm_up`'s."""
    try:
        warm = warm_up(guess, table, survey, own, rng)
    except np.linalg.LinAlgError as error:
        raise SamplerError(doubts.COLLAPSE) from error
    moves, trace, doubt = warm.moves, warm.trace, warm.doubt
    position = trace[-1, : len(moves.prior_range.centre)].copy()
    check_proper(moves.model, table, position, metric.marginal_scales(moves.covariance_root))
    if is_stranded(guess, table, survey, position, trace[-1, sweep.LP], rng):
        doubt = doubts.STRANDED
    tuning = Tuning.of(moves, warm.mixing, trace, diverging(0.0, trace))
    watch = ModeWatch.after(moves.model, table, survey, moves.regions, warm.evaluations)
    recent = RecentDraws((trace,), trace[-tuning.trace_length :])
    return NutsChain(tuning, watch, doubt, recent, table.weight())


class NutsChain(NamedTuple):
    tuning: Tuning
    watch: ModeWatch
    doubt: str | None
    """Why the last warm-up is in doubt, if it is. That stands until the next one."""
    recent: RecentDraws
    row_count: float
    """How many rows the posterior has. It is kept up only for models that are searched."""
    new_likelihood: np.ndarray | None = None
    """The log likelihood of the rows added since the last draw, and its gradient, at two points."""
    shock: float = 0.0
    """About the square of how many posterior sds those rows have moved the posterior."""
    total_shock: float = 0.0
    """The sum of the shocks since the metric was last fitted."""
    draws_since_fit: int = 0
    evaluations_since_search: int = 0

    @property
    def model(self) -> CompiledModel:
        return self.tuning.moves.model

    @property
    def is_simple(self) -> bool:
        """Whether the posterior is known to be one region, which the chain mixes well in."""
        tuning = self.tuning
        has_levels = self.model.layout.continuous_size < self.model.layout.size
        return len(tuning.moves.regions) == 1 and not (self.doubt or tuning.doubt or has_levels)

    @property
    def position(self) -> np.ndarray:
        """As one row."""
        return self.recent.last[-1:, : -len(sweep.STATISTICS)]

    def condition(
        self,
        before: Table,
        change: Table,
        rng: np.random.Generator,
        hints: np.ndarray | None = None,
    ) -> "NutsChain":
        """Measure what the new rows do to the chain, and search again if they call for it.

        `hints` are further positions for a search to start from.
        """
        model, watch = self.model, self.watch
        if self.new_likelihood is None:
            new_likelihood = np.zeros((2, GRADIENT + watch.places.shape[1]))
        else:
            new_likelihood = self.new_likelihood.copy()
        if len(watch.places):
            watch = watch._replace(tallies=watch.tallies.copy())
        shock, is_overtaken = take_rows(
            target_of(model, change),
            target_of(model, model.no_rows),
            self.recent.last,
            self.tuning.moves.covariance_root,
            new_likelihood,
            watch.places,
            watch.tallies,
        )
        if LARGE_SHOCK < shock < math.inf and self.new_likelihood is None:
            shock = min(shock, self._second_look(change))
        row_count = self.row_count + (change.weight() if watch.next_search < math.inf else 0.0)
        chain = self._replace(
            watch=watch, row_count=row_count, new_likelihood=new_likelihood, shock=shock
        )
        if shock <= LARGE_SHOCK and row_count < watch.next_search and not is_overtaken:
            return chain
        surprise = row_count if LARGE_SHOCK < shock < math.inf else watch.surprise
        chain = chain._searched(before, change, rng, hints)
        return chain._replace(watch=chain.watch.following(surprise, row_count))

    def _second_look(self, change: Table) -> float:
        """Measure a shock at more points, if a search would be dear or could find no mode.

        The latest point chose the action for being extreme, so among many arms it often overstates.
        """
        model, size = self.model, self.position.shape[1]
        points = self.recent.rows(6 * _PAIRS)[::3]
        if len(points) < 2 * _PAIRS or not (model.is_log_concave or size > SOME_PARAMETERS):
            return math.inf
        with_rows, without_rows = target_of(model, change), target_of(model, model.no_rows)
        no_places, no_tallies = np.empty((0, size)), np.empty((3, 0))
        shocks = []
        for first in range(_PAIRS):
            pair, likelihood = points[[first, first + _PAIRS]], np.zeros((2, GRADIENT + size))
            shock, _ = take_rows(
                with_rows,
                without_rows,
                pair,
                self.tuning.moves.covariance_root,
                likelihood,
                no_places,
                no_tallies,
            )
            shocks.append(shock)
        return max(sum(shocks) / _PAIRS, SHARP_SHOCK)

    def warmed(
        self, table: Table, rng: np.random.Generator, hints: np.ndarray | None
    ) -> "NutsChain":
        """Search and warm up again on the same rows."""
        return self._replace(shock=math.inf)._searched(table, self.model.no_rows, rng, hints)

    @interruptible("Warming up")
    def _searched(
        self,
        before: Table,
        change: Table,
        rng: np.random.Generator,
        hints: np.ndarray | None,
    ) -> "NutsChain":
        """Search for modes, and warm up again unless the chain's own is still the only one."""
        moves, table, peaks = self.tuning.moves, before.joined(change), self.watch.peaks
        model, size = moves.model, len(moves.prior_range.centre)
        latest = self.recent.rows(fisher.points_needed(size))[:, :size]
        # As a rule the last position serves, and the rest need not be evaluated.
        for tried in (latest[-1:], latest):
            own = tried[np.isfinite(densities(model, table, tried)[0])][-1:]
            if len(own):
                break
        own = own[resolved(model, table, own)]
        known = [own if hints is None else np.concatenate([own, hints]), peaks.positions]
        if not len(own):
            known[0] = allowed_positions(
                moves, before, change, np.concatenate([*known, latest]), rng
            )
        hits = np.concatenate([np.zeros(len(known[0])), peaks.hits])
        survey = search(
            model, table, moves.prior_range, moves.covariance_root, np.concatenate(known), hits, rng
        )
        is_calm = self.shock <= LARGE_SHOCK and len(moves.regions) == 1 and self.doubt is None
        if is_calm and len(own) and self._is_alone(table, survey, latest, rng):
            region = moves.regions[0]._replace(starts=own)
            watch = ModeWatch.after(model, table, survey, [region], survey.evaluations)
            return self._replace(watch=watch, evaluations_since_search=0)
        return warm_chain(moves, table, survey, own, rng)

    def _is_alone(
        self, table: Table, survey: SearchResult, latest: np.ndarray, rng: np.random.Generator
    ) -> bool:
        """Say whether every peak that matters is the one that the chain is at."""
        if len(survey.peaks.hits) == 1:
            return True
        log_densities, _ = densities(self.model, table, latest)
        moves, is_allowed = self.tuning.moves, np.isfinite(log_densities)
        ours = Region.around(latest[is_allowed], log_densities[is_allowed], moves.covariance_root)
        gaussian, skewed, unknown = appraise(
            moves.model,
            table,
            moves.prior_range,
            survey.peaks,
            moves.covariance_root,
            rng,
            ours.log_mass,
        )
        regions = gaussian + skewed
        is_single = len(regions) == 1 and not len(unknown.hits)
        return is_single and survey.is_finished and regions[0].overlaps(ours)

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["NutsChain", Draw]:
        """Refit the moves if that is due, and make as many transitions as forget the last draw."""
        chain = self._refitted(table) if self._is_fit_due() else self
        tuning, moves, tallies = chain.tuning, chain.tuning.moves, chain.watch.tallies
        if len(moves.regions) > 1 and tallies[GAIN].any():
            moves = moves.favouring(tallies[GAIN, : len(moves.regions)])
        is_doubled, position = self.shock > MILD_SHOCK, self.position
        trace = sweep.new_trace(tuning.trace_length * (2 if is_doubled else 1), position.shape[1])
        run = moves.run(table, position, trace, rng, tuning.stride)
        transitions = len(trace) * tuning.stride
        diagnostics = {
            "lp": trace.item(-1, sweep.LP),
            "diverging": run.divergences > 0,
            "acceptance_rate": run.acceptance_rate,
            "n_steps": run.evaluations,
            "step_size": moves.step_size,
            "reached_max_treedepth": 2 * run.full_trees > transitions,
            "transitions": transitions,
            "repairs": int(is_doubled),
        }
        doubt = self.doubt or tuning.doubt
        if run.divergences == transitions and not moves.model.hierarchy.depth:
            doubt = doubt or doubts.DIVERGENCES
        chain = chain._replace(
            recent=self.recent.extended(trace),
            new_likelihood=None,
            shock=0.0,
            total_shock=chain.total_shock + chain.shock,
            draws_since_fit=chain.draws_since_fit + 1,
            evaluations_since_search=self.evaluations_since_search + run.evaluations,
        )
        return chain, Draw(moves.model.constrain(chain.position[0]), diagnostics, doubt)

    def _is_fit_due(self) -> bool:
        size = self.watch.places.shape[1]
        return (
            self.shock > SHARP_SHOCK
            or self.total_shock + self.shock > MILD_SHOCK + DRIFT * size
            or self.draws_since_fit >= self.tuning.interval
        )

    def _refitted(self, table: Table) -> "NutsChain":
        """Fit the moves to the recent draws, under the rows as they are now."""
        tuning, watch, count = self.tuning, self.watch, len(self.tuning.moves.regions)
        if count > 1:
            tuning = tuning._replace(moves=tuning.moves.favouring(watch.tallies[GAIN, :count]))
            watch = watch._replace(tallies=watch.tallies.copy())
            watch.tallies[GAIN] = 0.0
        tuning = tuning.after(table, self.recent, self.draws_since_fit, self.total_shock)
        watch = watch.noting(
            tuning.moves.covariance_root, self.row_count, self.evaluations_since_search
        )
        return self._replace(
            tuning=tuning, watch=watch, shock=0.0, total_shock=0.0, draws_since_fit=0
        )

    @interruptible("Sampling")
    def positions(
        self, table: Table, count: int, rng: np.random.Generator, spacing: int | None = None
    ) -> np.ndarray:
        """Return `count` positions that are `spacing` transitions apart, or else independent."""
        chain, _ = self.draw(table, rng)
        tuning, trace = chain.tuning, sweep.new_trace(count, self.position.shape[1])
        tuning.moves.run(table, chain.position, trace, rng, spacing or tuning.transitions_a_draw)
        return trace[:, : self.position.shape[1]].copy()

    @interruptible("Sampling")
    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        chain, size, doubt = self, self.position.shape[1], None
        traces = sweep.new_trace(CHAINS * draws, size).reshape(CHAINS, draws, -1)
        steps = np.empty((CHAINS, draws))
        for trace, step_size in zip(traces, steps, strict=True):
            for _ in range(_DRAWS_BETWEEN_CHAINS):
                chain, draw = chain.draw(table, rng)
            # Pooled and thinned by the number of chains, these are as good as draws.
            tuning, doubt = chain.tuning, doubt or draw.doubt
            stride = math.ceil(tuning.transitions_a_draw / CHAINS)
            step_size[:] = tuning.moves.run(table, chain.position, trace, rng, stride).step_size
        statistics = {
            "lp": traces[..., sweep.LP],
            "energy": traces[..., sweep.ENERGY],
            "acceptance_rate": traces[..., sweep.ACCEPTANCE],
            "n_steps": traces[..., sweep.EVALUATIONS].round().astype(int),
            "tree_depth": traces[..., sweep.DEPTH].astype(int),
            "diverging": traces[..., sweep.DIVERGING] > 0,
            "step_size": steps,
        }
        theta = [[self.model.constrain(row[:size]) for row in trace] for trace in traces]
        return Draws(np.array(theta), statistics, doubt)
