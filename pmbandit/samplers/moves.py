"""The moves that make up a transition, and how they adapt to the rows of a trace."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.progress import stop_if_abandoned
from pmbandit.rows.table import Table
from pmbandit.samplers.checks.thresholds import FEW_PARAMETERS, SLOW, SOME_PARAMETERS, WALL_SHARE
from pmbandit.samplers.geometry import fisher, metric
from pmbandit.samplers.geometry.prior_range import PriorRange
from pmbandit.samplers.geometry.regions import Region, shares
from pmbandit.samplers.kernels.jumps import COMPONENT, Mixture
from pmbandit.samplers.kernels.slices import AXIS, Hierarchy
from pmbandit.samplers.kernels.sweep import (
    DIVERGING,
    IS_BLOCKED,
    REGION,
    Kernel,
    Run,
    Schedule,
    run_transitions,
)
from pmbandit.samplers.kernels.trajectory import Nuts
from pmbandit.samplers.protocol import seed_from
from pmbandit.samplers.support import densities, target_of

HALVINGS = 10
_HALVINGS_IN_HIERARCHY = 4
"""Moves that carry a group along go down a funnel's neck for far less than small steps do."""
_CARRIED_A_VARIABLE = 8
"""About this many of a parent's elements carry their children in a transition."""
_WIDE_SHARE, _EVEN_SHARE = 0.2, 0.3
"""Of the jumps, those as wide as the prior, and those shared evenly among the regions."""
_MOST_JUMPS = 16
_FEWEST_POINTS = 12
_STEP_RANGE = (0.02, 2.0)
"""In units of the step that suits a Gaussian. Halving takes care of what needs less."""


@dataclass(frozen=True)
class Moves:
    model: CompiledModel
    prior_range: PriorRange
    regions: Sequence[Region]
    step_size: float
    target_accept: float
    max_treedepth: int
    uses_slices: bool = False
    """Whether continuous coordinates get slice moves, where those are affordable."""
    has_walls: bool = False
    may_jump: bool = True
    halvings: int = HALVINGS
    gaps: np.ndarray | None = None
    """Between peaks, to hop by."""

    @property
    def covariance_root(self) -> np.ndarray:
        return self.regions[0].covariance_root

    @property
    def usual_step_size(self) -> float:
        return max(len(self.prior_range.scales), 1) ** -0.25

    @property
    def could_slice(self) -> bool:
        """Whether slice moves are off, and affordable."""
        return not self.uses_slices and (
            self.has_walls or len(self.prior_range.scales) <= SOME_PARAMETERS
        )

    def wants_slices(self, trace: np.ndarray, transitions: float) -> bool:
        """Say whether trajectories alone do badly, given a trace and what a draw needs."""
        return self.has_walls or transitions > SLOW or bool(trace[:, DIVERGING].any())

    def run(
        self,
        table: Table,
        starts: np.ndarray,
        trace: np.ndarray,
        rng: np.random.Generator,
        stride: int = 1,
        gain: float = 0.0,
    ) -> Run:
        """Fill equal parts of `trace` from each start, with a row every `stride` transitions.

        `gain` is how strongly the step size adapts meanwhile.
        """
        stop_if_abandoned()
        schedule = Schedule(stride, gain, self.target_accept, seed_from(rng))
        return run_transitions(target_of(self.model, table), self._kernel, schedule, starts, trace)

    def with_step_size(self, step_size: float) -> "Moves":
        least, most = _STEP_RANGE
        return replace(
            self,
            step_size=min(
                max(step_size, least * self.usual_step_size), most * self.usual_step_size
            ),
        )

    def favouring(self, gains: np.ndarray) -> "Moves":
        """Return the moves with `gains` added to the regions' log masses."""
        pairs = zip(self.regions, gains.tolist(), strict=True)
        return replace(self, regions=[r._replace(log_mass=r.log_mass + gain) for r, gain in pairs])

    def refitted(
        self, table: Table, trace: np.ndarray, inertia: float
    ) -> tuple["Moves", fisher.Fit]:
        """Fit each region to its rows of `trace`. Also return the fit of the one with the most.

        `inertia` is in rows for each coordinate.
        """
        size, continuous = len(self.prior_range.centre), len(self.prior_range.scales)
        log_densities, gradients = densities(self.model, table, trace[:, :size])
        has_walls = bool(trace[:, IS_BLOCKED].sum() > WALL_SHARE * len(trace))
        labels = np.where(np.isfinite(log_densities), trace[:, REGION], -1)
        regions, fits = list(self.regions), {0: fisher.Fit(self.covariance_root, 1.0, 1.0)}
        counts = np.bincount(labels.astype(int) + 1, minlength=len(regions) + 1)[1:].tolist()
        for label in (label for label, count in enumerate(counts) if count >= _FEWEST_POINTS):
            is_in = labels == label
            positions, region = trace[is_in, :size], regions[label]
            slopes = None if has_walls else gradients[is_in]
            weight = inertia * continuous / counts[label]
            fit = fits[counts[label]] = fisher.refit(
                region.covariance_root, positions[:, :continuous], slopes, weight
            )
            centre = region.centre.copy()
            centre[:continuous] = positions[:, :continuous].sum(axis=0) / len(positions)
            regions[label] = region._replace(
                centre=centre,
                covariance_root=fit.covariance_root,
                starts=positions[-1:],
                misfit=fit.misfit,
            )
        if len(regions) > 1:
            # The old masses count for a fit's worth of rows, so an unvisited region fades slowly.
            weights = counts + fisher.points_needed(size) * shares([r.log_mass for r in regions])
            pairs = zip(regions, np.log(weights + 1e-300).tolist(), strict=True)
            regions = [region._replace(log_mass=log_mass) for region, log_mass in pairs]
        return replace(self, regions=regions, has_walls=has_walls), fits[max(fits)]

    @cached_property
    def _kernel(self) -> Kernel:
        hierarchy = self.model.hierarchy
        halvings = min(self.halvings, _HALVINGS_IN_HIERARCHY) if hierarchy.depth else self.halvings
        jump_count = self._jump_count()
        return Kernel(
            nuts=Nuts(self.step_size, self.max_treedepth, halvings),
            mixture=self._mixture() if jump_count else self._main_metric_alone(),
            jump_count=jump_count,
            gaps=np.empty((0, 0)) if self.gaps is None else self.gaps,
            axes=self._axes(),
            hierarchy=Hierarchy(
                hierarchy.conditional_priors.address if hierarchy.depth else 0, hierarchy.depth
            ),
        )

    def _jump_count(self) -> int:
        """Say how many jumps to try in a transition: among regions, or to find another."""
        is_small = len(self.prior_range.centre) <= FEW_PARAMETERS
        may_find_a_mode = is_small and self.may_jump and not self.model.is_log_concave
        if len(self.regions) == 1 and not may_find_a_mode:
            return 0
        # A jump costs one evaluation. Away from a Gaussian, a trajectory costs many and gains less.
        wanted = 2 * len(self.regions) + _MOST_JUMPS * self.regions[0].misfit
        return min(round(wanted), _MOST_JUMPS)

    def _main_metric_alone(self) -> Mixture:
        return Mixture(
            np.empty((0, 0)),
            self.covariance_root[None],
            np.empty((0, 0, 0)),
            np.empty(0, COMPONENT),
        )

    def _mixture(self) -> Mixture:
        """Return a Student-t distribution for each region, and one as wide as the prior."""
        prior_range, count = self.prior_range, len(self.regions)
        continuous = len(prior_range.scales)
        centres = np.array([*(region.centre for region in self.regions), prior_range.centre])
        covariance_roots = np.array(
            [*(region.covariance_root for region in self.regions), np.diag(prior_range.scales)]
        )
        components = np.empty(count + 1, COMPONENT)
        # A fit by gradients falls short of a skewed or bent region's tails.
        components["spread"] = [*(1 + region.misfit for region in self.regions), 1.0]
        by_mass = (1 - _WIDE_SHARE - _EVEN_SHARE) * shares([r.log_mass for r in self.regions])
        components["weight"] = [*(by_mass + _EVEN_SHARE / count), _WIDE_SHARE]
        # Tails as heavy as a Cauchy's for the prior; for a region, as heavy as its size allows.
        components["nu"] = [4 + continuous // 2] * count + [1]
        components["redraw_chance"] = [_WIDE_SHARE / len(prior_range.centre)] * count + [1.0]
        volumes = np.linalg.slogdet(covariance_roots)[1] + continuous * np.log(components["spread"])
        components["log_peak"] = [_log_student_peak(nu, continuous) for nu in components["nu"]]
        components["log_peak"] += np.log(components["weight"]) - volumes
        return Mixture(centres, covariance_roots, np.linalg.inv(covariance_roots), components)

    def _axes(self) -> np.ndarray:
        """Return an `AXIS` for each coordinate, or none if no coordinate moves by itself."""
        prior_range, parents = self.prior_range, self.model.hierarchy.parents
        size, continuous = len(prior_range.centre), len(prior_range.scales)
        has_slices = self.uses_slices and (self.has_walls or continuous <= SOME_PARAMETERS)
        if not (has_slices or parents or continuous < size):
            return np.zeros(0, AXIS)
        axes, (lowest, highest) = np.zeros(size, AXIS), prior_range.levels
        axes["lowest"][continuous:], axes["highest"][continuous:] = lowest, highest
        axes["centre"], axes["prior_centre"] = self.regions[0].centre, prior_range.centre
        axes["scale"] = [
            *metric.marginal_scales(self.covariance_root),
            *(1 + (highest - lowest) / 8),
        ]
        axes["prior_scale"][:continuous] = prior_range.scales
        axes["partner"] = [*[-1] * continuous, *prior_range.partners]
        # Gibbs steps cover a short range of levels; slices are for what lies outside it.
        axes["slice_chance"] = [*[has_slices] * continuous, *((1 + highest - lowest) / 16)]
        for slot in parents:
            axes["carry_chance"][slot.span] = _CARRIED_A_VARIABLE / math.prod(slot.shape)
        return axes


def _log_student_peak(nu: float, size: int) -> float:
    """Return the log density of a standard multivariate Student-t distribution at its centre."""
    return math.lgamma((nu + size) / 2) - math.lgamma(nu / 2) - size / 2 * math.log(nu * math.pi)
