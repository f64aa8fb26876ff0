"""The moves that make up a transition, and how they adapt to the rows of a trace."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.progress import stop_if_abandoned
from pmbandit.rows.table import Table
from pmbandit.samplers.checks.thresholds import FEW_PARAMETERS, SLOW, SOME_PARAMETERS, WALL_SHARE
from pmbandit.samplers.geometry import fisher, metric
from pmbandit.samplers.geometry.extent import Extent
from pmbandit.samplers.geometry.regions import Region, shares
from pmbandit.samplers.kernels import jumps, slices
from pmbandit.samplers.kernels.sweep import DIVERGING, IS_BLOCKED, REGION, advance
from pmbandit.samplers.protocol import seed_from
from pmbandit.samplers.support import densities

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
    extent: Extent
    regions: Sequence[Region]
    step: float
    target_accept: float
    max_depth: int
    is_thorough: bool = False
    """Whether continuous coordinates get slice moves, where those are affordable."""
    has_walls: bool = False
    may_jump: bool = True
    halvings: int = HALVINGS
    gaps: np.ndarray | None = None
    """Between peaks, to hop by."""

    @property
    def root(self) -> np.ndarray:
        return self.regions[0].root

    @property
    def usual_step(self) -> float:
        return max(len(self.extent.scales), 1) ** -0.25

    @property
    def could_slice(self) -> bool:
        """Whether being thorough would add any move."""
        return not self.is_thorough and (
            self.has_walls or len(self.extent.scales) <= SOME_PARAMETERS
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
    ) -> tuple[float, float, int, int, int]:
        """Call `kernels.sweep.advance`."""
        stop_if_abandoned()
        model, seed = self.model, seed_from(rng)
        frames = model.hierarchy.frames.address if model.hierarchy.depth else 0
        target = model.density.address, table.addresses, frames
        return advance(*target, *self._arguments, gain, stride, seed, starts, trace)

    def with_step(self, step: float) -> "Moves":
        least, most = _STEP_RANGE
        return replace(self, step=min(max(step, least * self.usual_step), most * self.usual_step))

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
        size, continuous = len(self.extent.centre), len(self.extent.scales)
        heights, gradients = densities(self.model, table, trace[:, :size])
        has_walls = bool(trace[:, IS_BLOCKED].sum() > WALL_SHARE * len(trace))
        labels = np.where(np.isfinite(heights), trace[:, REGION], -1)
        regions, fits = list(self.regions), {0: fisher.Fit(self.root, 1.0, 1.0)}
        counts = np.bincount(labels.astype(int) + 1, minlength=len(regions) + 1)[1:].tolist()
        for label in (label for label, count in enumerate(counts) if count >= _FEWEST_POINTS):
            is_in = labels == label
            positions, region = trace[is_in, :size], regions[label]
            slopes = None if has_walls else gradients[is_in]
            weight = inertia * continuous / counts[label]
            fit = fits[counts[label]] = fisher.refit(
                region.root, positions[:, :continuous], slopes, weight
            )
            centre = region.centre.copy()
            centre[:continuous] = positions[:, :continuous].sum(axis=0) / len(positions)
            regions[label] = region._replace(
                centre=centre, root=fit.root, starts=positions[-1:], misfit=fit.misfit
            )
        if len(regions) > 1:
            # The old masses count for a fit's worth of rows, so an unvisited region fades slowly.
            weights = counts + fisher.points_needed(size) * shares([r.log_mass for r in regions])
            pairs = zip(regions, np.log(weights + 1e-300).tolist(), strict=True)
            regions = [region._replace(log_mass=log_mass) for region, log_mass in pairs]
        return replace(self, regions=regions, has_walls=has_walls), fits[max(fits)]

    @cached_property
    def _arguments(self) -> tuple[Any, ...]:
        count, depth = len(self.regions), self.model.hierarchy.depth
        is_open = len(self.extent.centre) <= FEW_PARAMETERS and not self.model.is_log_concave
        # A jump costs one evaluation. Away from a Gaussian, a trajectory costs many and gains less.
        tries = min(round(2 * count + _MOST_JUMPS * self.regions[0].misfit), _MOST_JUMPS)
        tries *= count > 1 or (is_open and self.may_jump)
        no_mixture = np.empty((0, 0)), self.root[None], np.empty((0, 0, 0)), np.empty((0, 0))
        halvings = min(self.halvings, _HALVINGS_IN_HIERARCHY) if depth else self.halvings
        return (
            *(self._mixture() if tries else no_mixture),
            self._axes(),
            np.empty((0, 0)) if self.gaps is None else self.gaps,
            tries,
            depth,
            self.max_depth,
            halvings,
            self.step,
            self.target_accept,
        )

    def _mixture(self) -> tuple[np.ndarray, ...]:
        """Lay out the regions, and the prior's extent, as `kernels.jumps` reads them."""
        extent, count, continuous = self.extent, len(self.regions), len(self.extent.scales)
        centres = np.array([*(region.centre for region in self.regions), extent.centre])
        roots = np.array([*(region.root for region in self.regions), np.diag(extent.scales)])
        terms = np.empty((count + 1, jumps.TERMS))
        # A fit by gradients falls short of a skewed or bent region's tails.
        terms[:, jumps.SPREAD] = [*(1 + region.misfit for region in self.regions), 1.0]
        by_mass = (1 - _WIDE_SHARE - _EVEN_SHARE) * shares([r.log_mass for r in self.regions])
        terms[:, jumps.WEIGHT] = [*(by_mass + _EVEN_SHARE / count), _WIDE_SHARE]
        # Tails as heavy as a Cauchy's for the prior; for a region, as heavy as its size allows.
        for rows, freedom, redraw in (
            (slice(count), 4 + continuous // 2, _WIDE_SHARE / len(extent.centre)),
            (count, 1, 1.0),
        ):
            height = math.lgamma((freedom + continuous) / 2) - math.lgamma(freedom / 2)
            terms[rows, jumps.LOG_HEIGHT] = height - continuous / 2 * math.log(freedom * math.pi)
            terms[rows, jumps.FREEDOM], terms[rows, jumps.REDRAW] = freedom, redraw
        volumes = np.linalg.slogdet(roots)[1] + continuous * np.log(terms[:, jumps.SPREAD])
        terms[:, jumps.LOG_HEIGHT] += np.log(terms[:, jumps.WEIGHT]) - volumes
        return centres, roots, np.linalg.inv(roots), terms

    def _axes(self) -> np.ndarray:
        """Lay out the moves along coordinates as `kernels.slices` reads them."""
        extent, parents = self.extent, self.model.hierarchy.parents
        size, continuous = len(extent.centre), len(extent.scales)
        slides = self.is_thorough and (self.has_walls or continuous <= SOME_PARAMETERS)
        axes = np.zeros((slices.ROWS, size * (slides or bool(parents) or continuous < size)))
        if not axes.size:
            return axes
        lowest, highest = axes[[slices.LOWEST, slices.HIGHEST], continuous:] = extent.levels
        axes[slices.CENTRE], axes[slices.PRIOR_CENTRE] = self.regions[0].centre, extent.centre
        axes[slices.SCALE] = [*metric.marginal_scales(self.root), *(1 + (highest - lowest) / 8)]
        axes[slices.PRIOR_SCALE, :continuous] = extent.scales
        axes[slices.PARTNER] = [*[-1] * continuous, *extent.partners]
        # Gibbs steps cover a short range of levels; slices are for what lies outside it.
        axes[slices.SLIDE] = [*[slides] * continuous, *((1 + highest - lowest) / 16)]
        for slot in parents:
            axes[slices.CARRY, slot.span] = _CARRIED_A_VARIABLE / math.prod(slot.shape)
        return axes
