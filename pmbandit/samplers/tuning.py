"""The slowly changing part of a chain: its moves, and how many transitions make one draw.

Nothing adapts within a draw or to a single draw, which would bias the chain against the places that
are hard for it. On a steady target the fits grow rare.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmbandit.rows.table import Table
from pmbandit.samplers.adapt import needs_slices, refitted
from pmbandit.samplers.diagnostics import doubts
from pmbandit.samplers.diagnostics.mixing import Mixing, autocorrelations
from pmbandit.samplers.geometry import fisher, metric
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.settings import ADAPTATION, BUDGET, INDEPENDENCE, MONITORING
from pmbandit.samplers.target import Target
from pmbandit.samplers.trace import RecentDraws, Trace


class Tuning(NamedTuple):
    moves: Moves
    mixing: Mixing
    states_a_draw: int
    thinning: int
    """A draw records `states_a_draw` states, one for every `thinning` transitions."""
    evaluations_a_transition: float
    divergent_share: float
    """The share of recent trajectories that diverged."""
    doubt: str | None
    interval: int
    """How many draws may pass before the next fit, if no rows bring it forward."""

    @property
    def transitions_a_draw(self) -> int:
        return self.states_a_draw * self.thinning

    @property
    def evaluations_a_draw(self) -> float:
        return self.transitions_a_draw * self.evaluations_a_transition

    def work_of_a_draw(self, table: Table) -> float:
        """Return a draw's evaluations times the rows and parameters that each one reads."""
        return self.evaluations_a_draw * (len(table) + self.moves.size)

    @classmethod
    def after_warm_up(cls, moves: Moves, mixing: Mixing, trace: Trace) -> "Tuning":
        divergent_share = _running_divergent_share(0.0, trace, thinning=1)
        return cls._planned(moves, mixing, trace, divergent_share, MONITORING.first_interval)

    @classmethod
    def _planned(
        cls, moves: Moves, mixing: Mixing, trace: Trace, divergent_share: float, interval: int
    ) -> "Tuning":
        """Choose the length of a draw, at the cost that `trace` shows, and note any doubt."""
        cost = max(float(trace.evaluations.mean()), 1.0)
        affordable = max(BUDGET.evaluations_a_draw / cost, ADAPTATION.slow_transitions)
        transitions, doubt = min(mixing.with_margin(moves.size), affordable), None
        if mixing.needed() > affordable:
            share = INDEPENDENCE.flagged_work_share
            transitions = max(share * affordable, INDEPENDENCE.fewest_transitions)
            doubt = doubts.SLOW_MIXING
        elif (
            divergent_share > INDEPENDENCE.divergent_share and not moves.model.hierarchy.is_centred
        ):
            doubt = doubts.DIVERGENCES
        thinning = 2 ** max(int(math.log2(transitions / INDEPENDENCE.states_a_draw)), 0)
        states = int(transitions / thinning + 0.7)  # It rounds up all but a small remainder.
        return cls(moves, mixing, states, thinning, cost, divergent_share, doubt, interval)

    def refitted(self, target: Target, recent: RecentDraws, draws: int, drift: float) -> "Tuning":
        """Fit to the `draws` since the last fit, over which the squared shifts came to `drift`."""
        trace, wanted = recent.of_draws(draws), fisher.points_needed(self.moves.size)
        if len(trace) > wanted:
            points = trace[:: len(trace) // wanted][-wanted:]
        else:
            points = recent.states(wanted)
        moves, fit = refitted(self.moves, target, points)
        if len(trace):
            seen = len(trace) * self.thinning
            gain = min(seen * ADAPTATION.step_gain_a_transition, ADAPTATION.most_step_gain)
            excess = trace.acceptance_rates.mean() - moves.target_accept
            moves = moves.with_step_size(moves.step_size * math.exp(gain * excess))

        before = self.mixing.non_gaussianity
        change = INDEPENDENCE.non_gaussianity_gain * (fit.non_gaussianity - before)
        mixing = Mixing(self.mixing.lags, before + change)
        if len(trace) >= INDEPENDENCE.fewest_states:
            mixing = self._measured(mixing, moves, trace, drift)

        if needs_slices(moves, trace, mixing.needed()):
            moves = replace(moves, uses_slices=True)
        elif len(moves.regions) == 1 and mixing.non_gaussianity < ADAPTATION.tame_non_gaussianity:
            moves = replace(moves, uses_slices=False)

        interval = self.interval
        if draws >= interval:
            growth = 2 if mixing.non_gaussianity > INDEPENDENCE.gaussian_enough else 4
            interval = min(growth * interval, MONITORING.longest_interval)
        divergent_share = _running_divergent_share(self.divergent_share, trace, self.thinning)
        return self._planned(moves, mixing, points, divergent_share, interval)

    def _measured(self, mixing: Mixing, moves: Moves, trace: Trace, drift: float) -> Mixing:
        """Add the autocorrelations of `trace` to those that were measured before."""
        series, continuous = trace.series(), moves.continuous_size
        if drift:  # New rows shift the log density, so the distance from the centre stands in.
            offsets = (trace.positions - moves.regions[0].centre)[:, :continuous]
            whitened = metric.whiten(moves.covariance_root, offsets)
            series[:, 0] = np.vecdot(whitened, whitened)
        longest = self.states_a_draw // 2
        if drift < MONITORING.quiet_drift:
            supported = len(trace) // INDEPENDENCE.states_a_lag
            longest = max(min(4 * self.states_a_draw, supported), longest)
        lags = autocorrelations(series, trace.is_start.cumsum(), continuous, self.thinning, longest)
        return mixing.aged(math.exp(-2 * drift / (2 + moves.size))).including(lags)


def _running_divergent_share(share: float, trace: Trace, thinning: int) -> float:
    memory = 10 / INDEPENDENCE.divergent_share  # One stay in a neck makes several in a row.
    divergences = share * memory + thinning * trace.divergent_shares.sum()
    return float(divergences / (memory + thinning * len(trace)))
