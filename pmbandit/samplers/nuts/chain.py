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
from pmbandit.samplers.checks.search import Survey, search
from pmbandit.samplers.checks.stranded import is_stranded
from pmbandit.samplers.checks.thresholds import (
    DRIFT,
    LARGE_SHOCK,
    MILD_SHOCK,
    SHARP_SHOCK,
    SOME_PARAMETERS,
)
from pmbandit.samplers.checks.watch import Watch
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
from pmbandit.samplers.support import densities, resolved
from pmbandit.tuples import packed

CHAINS = 4
_DRAWS_BETWEEN_CHAINS = 10
_PAIRS = 8


def warm_chain(
    guess: Moves, table: Table, survey: Survey, own: np.ndarray, rng: np.random.Generator
) -> "NutsChain":
    """Return a chain that has warmed up. The arguments are `warm_up`'s."""
    try:
        moves, mixing, trace, work, doubt = warm_up(guess, table, survey, own, rng)
    except np.linalg.LinAlgError as error:
        raise SamplerError(doubts.COLLAPSE) from error
    position = trace[-1, : len(moves.extent.centre)].copy()
    check_proper(moves.model, table, position, metric.marginal_scales(moves.root))
    if is_stranded(guess, table, survey, position, trace[-1, sweep.LP], rng):
        doubt = doubts.STRANDED
    tuning = Tuning.of(moves, mixing, trace, diverging(0.0, trace))
    watch = Watch.after(moves.model, table, survey, moves.regions, work)
    recent = RecentDraws([trace], 1, trace[-tuning.rows :])
    return NutsChain(tuning, watch, doubt, recent, table.weight())


class NutsChain(NamedTuple):
    tuning: Tuning
    watch: Watch
    doubt: str | None
    """The last warm-up's, which stands until the next."""
    recent: RecentDraws
    rows: float
    """Counted only where searches are due."""
    pull: np.ndarray | None = None
    """Of the rows since the last draw, as `shock` is."""
    shock: float = 0.0
    drift: float = 0.0
    """The sum of the shocks since the last fit."""
    age: int = 0
    """The number of draws since the last fit."""
    work: int = 0
    """Since the last search."""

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
        """`hints` are further positions for a search to start from."""
        tuning, watch, doubt, recent, rows, pull, _, drift, age, work = self
        moves, places = tuning.moves, watch.places
        pull = np.zeros((2, GRADIENT + places.shape[1])) if pull is None else pull.copy()
        if len(places):
            watch = Watch(places, watch.tallies.copy(), *watch[2:])
        shock, is_overtaken = take_rows(
            moves.model.density.address,
            change.addresses,
            moves.model.no_rows.addresses,
            recent.last,
            moves.regions[0].root,
            pull,
            places,
            watch.tallies,
        )
        if LARGE_SHOCK < shock < math.inf and self.pull is None:
            shock = min(shock, self._second_look(change))
        if watch.next_search < math.inf:
            rows += change.weight()
        chain = packed(
            NutsChain, (tuning, watch, doubt, recent, rows, pull, shock, drift, age, work)
        )
        if shock <= LARGE_SHOCK and rows < watch.next_search and not is_overtaken:
            return chain
        surprise = rows if LARGE_SHOCK < shock < math.inf else watch.surprise
        chain = chain._searched(before, change, rng, hints)
        return chain._replace(watch=chain.watch.following(surprise, rows))

    def _second_look(self, change: Table) -> float:
        """Measure a shock at more points, if a search would be dear or could find no mode.

        The latest point chose the action for being extreme, so among many arms it often overstates.
        """
        model, size = self.model, self.position.shape[1]
        points = self.recent.rows(6 * _PAIRS)[::3]
        if len(points) < 2 * _PAIRS or not (model.is_log_concave or size > SOME_PARAMETERS):
            return math.inf
        target = model.density.address, change.addresses, model.no_rows.addresses
        root, unwatched = self.tuning.moves.root, (np.empty((0, size)), np.empty((3, 0)))
        shocks = [
            take_rows(*target, points[[n, n + _PAIRS]], root, pull, *unwatched)[0]
            for n, pull in enumerate(np.zeros((_PAIRS, 2, GRADIENT + size)))
        ]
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
        model, size = moves.model, len(moves.extent.centre)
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
        survey = search(model, table, moves.extent, moves.root, np.concatenate(known), hits, rng)
        is_calm = self.shock <= LARGE_SHOCK and len(moves.regions) == 1 and self.doubt is None
        if is_calm and len(own) and self._is_alone(table, survey, latest, rng):
            region = moves.regions[0]._replace(starts=own)
            watch = Watch.after(model, table, survey, [region], survey.work)
            return self._replace(watch=watch, work=0)
        return warm_chain(moves, table, survey, own, rng)

    def _is_alone(
        self, table: Table, survey: Survey, latest: np.ndarray, rng: np.random.Generator
    ) -> bool:
        """Say whether every peak that matters is the one that the chain is at."""
        if len(survey.peaks.hits) == 1:
            return True
        heights, _ = densities(self.model, table, latest)
        moves, is_allowed = self.tuning.moves, np.isfinite(heights)
        ours = Region.around(latest[is_allowed], heights[is_allowed], moves.root)
        gaussian, skewed, unknown = appraise(
            moves.model, table, moves.extent, survey.peaks, moves.root, rng, ours.log_mass
        )
        regions = gaussian + skewed
        is_single = len(regions) == 1 and not len(unknown.hits)
        return is_single and survey.is_finished and regions[0].overlaps(ours)

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["NutsChain", Draw]:
        tuning, watch, doubt, recent, rows, _, shock, drift, age, work = self
        size, drift, is_shaken = watch.places.shape[1], drift + shock, shock > MILD_SHOCK
        position = recent.last[-1:, :size]
        if shock > SHARP_SHOCK or drift > MILD_SHOCK + DRIFT * size or age >= tuning.interval:
            tuning, watch = self._retuned(table)
            drift, age = 0.0, 0
        moves, count = tuning.moves, tuning.rows * (1 + is_shaken)
        if len(moves.regions) > 1 and watch.tallies[GAIN].any():
            moves = moves.favouring(watch.tallies[GAIN, : len(moves.regions)])
        trace = sweep.new_trace(count, size)
        _, acceptance, used, divergences, saturated = moves.run(
            table, position, trace, rng, tuning.stride
        )
        transitions = count * tuning.stride
        diagnostics = {
            "lp": trace.item(count - 1, size),
            "diverging": divergences > 0,
            "acceptance_rate": acceptance,
            "n_steps": used,
            "step_size": moves.step,
            "reached_max_treedepth": 2 * saturated > transitions,
            "transitions": transitions,
            "repairs": int(is_shaken),
        }
        recent, age, work = recent.extended(trace), age + 1, work + used
        chain = packed(NutsChain, (tuning, watch, doubt, recent, rows, None, 0.0, drift, age, work))
        doubt = doubt or tuning.doubt
        if divergences == transitions and not moves.model.hierarchy.depth:
            doubt = doubt or doubts.DIVERGENCES
        return chain, packed(Draw, (moves.model.constrain(trace[-1, :size]), diagnostics, doubt))

    def _retuned(self, table: Table) -> tuple[Tuning, Watch]:
        tuning, watch, count = self.tuning, self.watch, len(self.tuning.moves.regions)
        if count > 1:
            tuning = tuning._replace(moves=tuning.moves.favouring(watch.tallies[GAIN, :count]))
            watch = watch._replace(tallies=watch.tallies.copy())
            watch.tallies[GAIN] = 0.0
        tuning = tuning.after(table, self.recent, self.age, self.drift)
        return tuning, watch.noting(tuning.moves.root, self.rows, self.work)

    @interruptible("Sampling")
    def positions(
        self, table: Table, count: int, rng: np.random.Generator, is_rough: bool = False
    ) -> np.ndarray:
        """Return the positions of `count` draws: independent, or else about half effective."""
        chain, _ = self.draw(table, rng)
        tuning, trace = chain.tuning, sweep.new_trace(count, self.position.shape[1])
        spacing = tuning.rows * tuning.stride
        if is_rough:
            spacing = min(spacing, tuning.mixing.roughly_needed())
        tuning.moves.run(table, chain.position, trace, rng, spacing)
        return trace[:, : self.position.shape[1]].copy()

    @interruptible("Sampling")
    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        chain, size, doubt = self, self.position.shape[1], None
        traces = sweep.new_trace(CHAINS * draws, size).reshape(CHAINS, draws, -1)
        steps = np.empty((CHAINS, draws))
        for trace, step in zip(traces, steps, strict=True):
            for _ in range(_DRAWS_BETWEEN_CHAINS):
                chain, draw = chain.draw(table, rng)
            # Pooled and thinned by the number of chains, these are as good as draws.
            tuning, doubt = chain.tuning, doubt or draw.doubt
            stride = -(-tuning.rows * tuning.stride // CHAINS)
            step[:] = tuning.moves.run(table, chain.position, trace, rng, stride)[0]
        statistics = {
            "lp": traces[..., sweep.LP],
            "energy": traces[..., sweep.ENERGY],
            "acceptance_rate": traces[..., sweep.ACCEPTANCE],
            "n_steps": traces[..., sweep.WORK].round().astype(int),
            "tree_depth": traces[..., sweep.DEPTH].astype(int),
            "diverging": traces[..., sweep.DIVERGING] > 0,
            "step_size": steps,
        }
        theta = [[self.model.constrain(row[:size]) for row in trace] for trace in traces]
        return Draws(np.array(theta), statistics, doubt)
