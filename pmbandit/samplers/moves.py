"""Which moves make up a transition, and how they are tuned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.model.functions.native import compiling
from pmbandit.progress import stop_if_abandoned
from pmbandit.samplers.geometry import metric
from pmbandit.samplers.geometry.prior_range import PriorRange
from pmbandit.samplers.kernels.calling import Move, compiled
from pmbandit.samplers.kernels.jumps import difference_move, jump_move
from pmbandit.samplers.kernels.levels import level_move
from pmbandit.samplers.kernels.mixture import COMPONENT, Mixture
from pmbandit.samplers.kernels.necks import neck_move
from pmbandit.samplers.kernels.nuts import nuts_move
from pmbandit.samplers.kernels.slices import slice_move
from pmbandit.samplers.kernels.state import AXIS, Hierarchy, Kernel
from pmbandit.samplers.kernels.sweep import STATISTICS, Schedule, Totals, run_transitions
from pmbandit.samplers.kernels.trajectory import Nuts
from pmbandit.samplers.modes.regions import Region, shares
from pmbandit.samplers.protocol import seed_from
from pmbandit.samplers.settings import ADAPTATION, BUDGET, PROPOSALS
from pmbandit.samplers.target import Target
from pmbandit.samplers.trace import Trace


class Run(NamedTuple):
    trace: Trace
    """The states by chain and order."""
    totals: Totals
    evaluations: int


@dataclass(frozen=True)
class Moves:
    """A Markov kernel. Adaptation returns a new one, so a kernel never changes while it runs."""

    model: CompiledModel
    prior_range: PriorRange
    regions: Sequence[Region]
    """The main region comes first."""
    step_size: float
    target_accept: float
    max_treedepth: int
    most_halvings: int = PROPOSALS.halvings
    uses_slices: bool = False
    """Whether continuous coordinates get slice moves, as far as the budget allows."""
    has_hard_bounds: bool = False
    jumps_from_prior: bool = True
    """Whether a small model with one known region still tries jumps, which may find another."""
    differences: np.ndarray | None = None
    """Differences between peaks, to shift by."""

    @property
    def size(self) -> int:
        return len(self.prior_range.centre)

    @property
    def continuous_size(self) -> int:
        return len(self.prior_range.scales)

    @property
    def covariance_root(self) -> np.ndarray:
        """The main region's metric."""
        return self.regions[0].covariance_root

    @property
    def usual_step_size(self) -> float:
        """The step that suits a Gaussian of this size."""
        return max(self.continuous_size, 1) ** -0.25

    @property
    def slice_chance(self) -> float:
        """Each coordinate's chance of a slice move in a transition, if those are used."""
        return 1.0 if self.has_hard_bounds else BUDGET.slice_chance(self.continuous_size)

    def run(
        self,
        target: Target,
        starts: np.ndarray,
        length: int,
        rng: np.random.Generator,
        thinning: int = 1,
        step_gain: float = 0.0,
    ) -> Run:
        """Run a chain from each start, and record `length` states, `thinning` transitions apart.

        With a `step_gain`, the step size adapts meanwhile, so the states are not exact draws.
        """
        stop_if_abandoned()
        density, values = target.density(), np.empty((len(starts), length, self.size + STATISTICS))
        schedule = Schedule(thinning, step_gain, self.target_accept, seed_from(rng))
        starts = np.ascontiguousarray(starts)
        totals = run_transitions(density, self._kernel, schedule, starts, values)
        return Run(Trace(values), totals, density.evaluations.item())

    def with_step_size(self, step_size: float) -> "Moves":
        """Return the moves with that step size, or the nearest that is allowed."""
        ratio = step_size / self.usual_step_size
        ratio = min(max(ratio, ADAPTATION.least_step), ADAPTATION.most_step)
        return replace(self, step_size=ratio * self.usual_step_size)

    def favouring(self, gains: np.ndarray) -> "Moves":
        """Return the moves with `gains` added to the regions' log masses."""
        regions = [
            region._replace(log_mass=region.log_mass + gain)
            for region, gain in zip(self.regions, gains.tolist(), strict=True)
        ]
        return replace(self, regions=regions)

    @cached_property
    def _kernel(self) -> Kernel:
        hierarchy, axes, jump_count = self.model.hierarchy, self._axes(), self._jump_count()
        differences = np.empty((0, 0)) if self.differences is None else self.differences
        # NUTS comes first, and the jumps come last, since they note the region for the trace.
        is_used: dict[Move, bool] = {
            nuts_move: True,
            difference_move: len(differences) > 0,
            slice_move: bool(axes["slice_chance"].any() or axes["carry_chance"].any()),
            level_move: self.continuous_size < self.size,
            neck_move: hierarchy.is_centred,
            jump_move: jump_count > 0,
        }
        most_halvings, conditional_priors = self.most_halvings, 0
        if hierarchy.is_centred:
            most_halvings = min(most_halvings, PROPOSALS.halvings_in_hierarchy)
        if axes["carry_chance"].any():
            conditional_priors = hierarchy.conditional_priors.address
        return Kernel(
            moves=np.array([_address(move) for move in is_used if is_used[move]]),
            nuts=Nuts(self.step_size, self.max_treedepth, most_halvings),
            mixture=self._mixture() if jump_count else Mixture.of_metric(self.covariance_root),
            jump_count=jump_count,
            differences=differences,
            difference_count=min(
                PROPOSALS.tries_a_difference * len(differences), PROPOSALS.most_difference_tries
            ),
            axes=axes,
            hierarchy=Hierarchy(conditional_priors, hierarchy.depth),
        )

    def _jump_count(self) -> int:
        """Say how many jumps to try in a transition: among regions, or to find another."""
        may_find_a_mode = BUDGET.can_jump(self.size) and not self.model.is_log_concave
        if len(self.regions) == 1 and not (self.jumps_from_prior and may_find_a_mode):
            return 0
        # A jump costs one evaluation. Away from a Gaussian, a trajectory costs many and gains less.
        wanted = 2 * len(self.regions) + PROPOSALS.most_jumps * self.regions[0].non_gaussianity
        return min(round(wanted), PROPOSALS.most_jumps)

    def _mixture(self) -> Mixture:
        """Return a Student-t distribution for each region, and one as wide as the prior."""
        regions, prior_range, continuous = self.regions, self.prior_range, self.continuous_size
        centres = np.array([*(region.centre for region in regions), prior_range.centre])
        roots = np.array([*(r.covariance_root for r in regions), np.diag(prior_range.scales)])
        components = np.empty(len(regions) + 1, COMPONENT)
        of_regions, of_prior = components[:-1], components[-1:]

        by_mass = 1 - PROPOSALS.prior_share - PROPOSALS.even_share
        masses = shares([region.log_mass for region in regions])
        of_regions["weight"] = by_mass * masses + PROPOSALS.even_share / len(regions)
        # A fit by gradients falls short of a skewed or bent region's tails.
        of_regions["spread"] = [1 + region.non_gaussianity for region in regions]
        of_regions["nu"] = 4 + continuous // 2  # Tails as heavy as the size allows.
        of_regions["redraw_chance"] = PROPOSALS.prior_share / self.size
        of_prior["weight"] = PROPOSALS.prior_share
        of_prior["spread"] = of_prior["nu"] = of_prior["redraw_chance"] = 1

        log_volumes = np.linalg.slogdet(roots)[1] + continuous * np.log(components["spread"])
        components["log_peak"] = [_log_student_peak(nu, continuous) for nu in components["nu"]]
        components["log_peak"] += np.log(components["weight"]) - log_volumes
        return Mixture(centres, roots, np.linalg.inv(roots), components)

    def _axes(self) -> np.ndarray:
        """Return an `AXIS` for each coordinate."""
        axes, prior_range = np.zeros(self.size, AXIS), self.prior_range
        axes["centre"], axes["prior_centre"] = self.regions[0].centre, prior_range.centre
        for slot in self.model.hierarchy.parents:
            axes["carry_chance"][slot.span] = PROPOSALS.carried_a_variable / math.prod(slot.shape)

        continuous, discrete = axes[: self.continuous_size], axes[self.continuous_size :]
        continuous["scale"] = metric.marginal_scales(self.covariance_root)
        continuous["prior_scale"] = prior_range.scales
        continuous["slice_chance"] = self.slice_chance if self.uses_slices else 0.0
        if len(discrete):
            lowest, highest = prior_range.levels
            discrete["lowest"], discrete["highest"] = lowest, highest
            discrete["scale"] = 1 + (highest - lowest) / 8
            discrete["switched"] = prior_range.switched
            # Gibbs steps cover a short range of levels. Slices are for what lies outside it.
            discrete["slice_chance"] = (1 + highest - lowest) / 16
        return axes


@cache
def _address(move: Move) -> int:
    with compiling():
        return compiled(move).address


def _log_student_peak(nu: float, size: int) -> float:
    """Return the log density of a standard multivariate Student-t distribution at its centre."""
    return math.lgamma((nu + size) / 2) - math.lgamma(nu / 2) - size / 2 * math.log(nu * math.pi)
