"""The sampler's loop: discover the modes, warm up, draw with frozen moves, and monitor new rows."""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.errors import SamplerError
from pmbandit.model import CompiledModel
from pmbandit.progress import interruptible
from pmbandit.rows.table import Table
from pmbandit.samplers.diagnostics import doubts
from pmbandit.samplers.diagnostics.proper import check_proper
from pmbandit.samplers.diagnostics.stranded import is_stranded
from pmbandit.samplers.geometry import fisher, metric
from pmbandit.samplers.modes.appraisal import is_only_mode
from pmbandit.samplers.modes.peaks import Peaks
from pmbandit.samplers.modes.search import SearchResult, search
from pmbandit.samplers.monitor import Monitor, NewRows, Rivals, SearchSchedule
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.protocol import CHAINS, Draw, Draws
from pmbandit.samplers.settings import MONITORING, REGIONS
from pmbandit.samplers.target import Target
from pmbandit.samplers.tempering import allowed_positions
from pmbandit.samplers.trace import RecentDraws, Trace
from pmbandit.samplers.tuning import Tuning
from pmbandit.samplers.warmup import warm_up

_DRAWS_BETWEEN_CHAINS = 10


class Chain(NamedTuple):
    """One Markov chain that is kept warm between rounds. Each step returns the next `Chain`."""

    tuning: Tuning
    monitor: Monitor
    recent: RecentDraws
    peaks: Peaks
    """What the latest search found."""
    doubt: str | None
    """Why the last warm-up is in doubt, if it is. That stands until the next one."""

    @property
    def model(self) -> CompiledModel:
        return self.tuning.moves.model

    @property
    def position(self) -> np.ndarray:
        """Where the chain is, as a matrix of one row."""
        return self.recent.position

    @property
    def is_simple(self) -> bool:
        """Whether the posterior is one continuous region, in which the chain mixes well."""
        moves = self.tuning.moves
        is_one_region = len(moves.regions) == 1 and moves.continuous_size == moves.size
        return is_one_region and not (self.doubt or self.tuning.doubt)

    def condition(
        self,
        before: Table,
        change: Table,
        rng: np.random.Generator,
        hints: np.ndarray | None = None,
    ) -> "Chain":
        """Monitor new rows, and search again if they call for it.

        `hints` are further positions for that search to start from.
        """
        return self.monitored(Target(self.model, change), before, change, rng, hints)

    def monitored(
        self,
        new_rows: NewRows,
        before: Table,
        change: Table,
        rng: np.random.Generator,
        hints: np.ndarray | None = None,
    ) -> "Chain":
        """Do as `condition` does, given what the new rows add to the log likelihood."""
        probes = self.recent.states(MONITORING.probes).positions
        monitor = self.monitor.after_rows(new_rows, probes)
        chain = self._replace(monitor=monitor)
        if monitor.calls_for_search:
            return chain.rediscovered(before, change, rng, hints, monitor.calls_for_warm_up)
        return chain

    @interruptible("Warming up")
    def rediscovered(
        self,
        before: Table,
        change: Table,
        rng: np.random.Generator,
        hints: np.ndarray | None,
        must_warm_up: bool,
    ) -> "Chain":
        """Search for modes, and warm up again unless the chain's own is still the only one."""
        moves, target = self.tuning.moves, Target(self.model, before.joined(change))
        latest = self.recent.states(fisher.points_needed(moves.size)).positions
        own = _latest_allowed(target, latest)
        starts = own if hints is None else np.concatenate([own, hints])
        if not len(own):
            tried = np.concatenate([starts, self.peaks.positions, latest])
            starts = allowed_positions(moves, before, change, tried, rng)
        known = np.concatenate([starts, self.peaks.positions])
        hits = np.concatenate([np.zeros(len(starts)), self.peaks.hits])
        found = search(target, moves.prior_range, moves.covariance_root, known, hits, rng)

        last_surprise = self.monitor.schedule.last_surprise if self.monitor.schedule else 0.0
        may_go_on = len(own) and len(moves.regions) == 1 and not (must_warm_up or self.doubt)
        if may_go_on and is_only_mode(target, moves, found, latest, rng):
            fresh = _new_monitor(target, moves, found, own, found.evaluations, last_surprise)
            monitor = self.monitor._replace(
                rivals=fresh.rivals, schedule=fresh.schedule, evaluations_since_search=0
            )
            return self._replace(monitor=monitor, peaks=_kept(found.peaks))
        return warm_chain(moves, target, found, own, rng, last_surprise)

    def draw(
        self, table: Table, rng: np.random.Generator, start: np.ndarray | None = None
    ) -> tuple["Chain", Draw]:
        """Refit the moves if that is due, and make as many transitions as forget the last draw.

        The chain goes on from where it is, or else from `start`, a matrix of one row.
        """
        tuning, monitor, moves = self.tuning, self.monitor, self.tuning.moves
        target, is_doubled = Target(moves.model, table), monitor.calls_for_longer_draw
        if len(moves.regions) > 1 and monitor.rivals.gains.any():
            moves = moves.favouring(monitor.rivals.gains[: len(moves.regions)])
        if monitor.calls_for_refit(moves.size, tuning.interval):
            tuning = tuning._replace(moves=moves).refitted(
                target, self.recent, monitor.draws_since_fit, monitor.drift
            )
            moves, monitor = tuning.moves, monitor.after_refit(tuning.moves.covariance_root)

        length = 2 * tuning.states_a_draw if is_doubled else tuning.states_a_draw
        origin = self.position if start is None else start
        run = moves.run(target, origin, length, rng, tuning.thinning)
        trace, totals, transitions = run.trace[0], run.totals, length * tuning.thinning
        trace.is_start[0] = start is not None
        diagnostics = {
            "lp": trace.log_densities.item(-1),
            "diverging": totals.divergences > 0,
            "acceptance_rate": totals.acceptance_rate,
            "n_steps": run.evaluations,
            "step_size": moves.step_size,
            "reached_max_treedepth": 2 * totals.full_trees > transitions,
            "transitions": transitions,
            "repairs": int(is_doubled),
        }
        doubt = self.doubt or tuning.doubt
        if totals.divergences == transitions and not moves.model.hierarchy.is_centred:
            doubt = doubt or doubts.DIVERGENCES
        monitor, recent = monitor.after_draw(run.evaluations), self.recent.extended(trace)
        chain = Chain(tuning, monitor, recent, self.peaks, self.doubt)
        return chain, Draw(moves.model.constrain(trace.positions[-1]), diagnostics, doubt)

    @interruptible("Sampling")
    def positions(
        self, table: Table, count: int, rng: np.random.Generator, spacing: int | None = None
    ) -> np.ndarray:
        """Return `count` positions that are `spacing` transitions apart, or else independent."""
        chain, _ = self.draw(table, rng)
        spacing = spacing or chain.tuning.transitions_a_draw
        run = chain.tuning.moves.run(Target(self.model, table), chain.position, count, rng, spacing)
        return run.trace.positions[0].copy()

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        """Run several chains, each from one of this chain's draws."""
        chains, statistics, doubt = self.sample_positions(table, draws, rng)
        theta = [[*map(self.model.constrain, positions)] for positions in chains]
        return Draws(np.array(theta), statistics, doubt)

    @interruptible("Sampling")
    def sample_positions(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        """Do as `sample` does, with positions in place of θ."""
        chain, target, doubt = self, Target(self.model, table), None
        traces, step_sizes = [], []
        for _ in range(CHAINS):
            for _ in range(_DRAWS_BETWEEN_CHAINS):
                chain, draw = chain.draw(table, rng)
            moves, doubt = chain.tuning.moves, doubt or draw.doubt
            # Pooled and thinned by the number of chains, these are as good as draws.
            thinning = math.ceil(chain.tuning.transitions_a_draw / CHAINS)
            traces.append(moves.run(target, chain.position, draws, rng, thinning).trace.values)
            step_sizes.append(np.full(draws, moves.step_size))
        trace = Trace(np.concatenate(traces))
        statistics = {
            "lp": trace.log_densities,
            "energy": trace.energies,
            "acceptance_rate": trace.acceptance_rates,
            "n_steps": trace.evaluations.round().astype(int),
            "tree_depth": trace.tree_depths.astype(int),
            "diverging": trace.divergent_shares > 0,
            "step_size": np.array(step_sizes),
        }
        return Draws(trace.positions, statistics, doubt)


def warm_chain(
    guess: Moves,
    target: Target,
    found: SearchResult,
    own: np.ndarray,
    rng: np.random.Generator,
    last_surprise: float = 0.0,
) -> Chain:
    """Warm up, as `warm_up` does, and return a chain that is ready to draw."""
    try:
        warm = warm_up(guess, target, found, own, rng)
    except np.linalg.LinAlgError as error:
        raise SamplerError(doubts.COLLAPSE) from error
    moves, trace, doubt = warm.moves, warm.trace, warm.doubt
    position = trace.positions[-1].copy()
    check_proper(target, position, metric.marginal_scales(moves.covariance_root))
    if is_stranded(target, guess.covariance_root, found.peaks, position):
        doubt = doubts.STRANDED
    # The monitor's first probes are spread over all the chains, and end at the last state.
    probes = trace[:: -max(len(trace) // MONITORING.probes, 1)][::-1]
    main_start = moves.regions[0].starts
    return Chain(
        tuning=Tuning.after_warm_up(moves, warm.mixing, trace),
        monitor=_new_monitor(target, moves, found, main_start, warm.evaluations, last_surprise),
        recent=RecentDraws((trace.values, probes.values.copy())),
        peaks=_kept(found.peaks),
        doubt=doubt,
    )


def _new_monitor(
    target: Target,
    moves: Moves,
    found: SearchResult,
    main_start: np.ndarray,
    cost: int,
    last_surprise: float,
) -> Monitor:
    regions = [moves.regions[0]._replace(starts=main_start), *moves.regions[1:]]
    rivals = Rivals.of(target, found, regions)
    if target.model.is_log_concave:
        return Monitor(rivals, schedule=None)
    return Monitor(
        rivals, SearchSchedule.after_search(target, found, regions[0], cost, last_surprise)
    )


def _kept(peaks: Peaks) -> Peaks:
    """Return the peaks that the next search starts from."""
    return peaks.taken(slice(2 * REGIONS.most))


def _latest_allowed(target: Target, positions: np.ndarray) -> np.ndarray:
    """Return the last position that the rows allow, as a matrix of one row or none."""
    # As a rule the very last serves, and the rest need not be evaluated.
    for tried in (positions[-1:], positions):
        allowed = tried[target.allows(tried)][-1:]
        if len(allowed):
            break
    return allowed[target.is_resolved(allowed)]
