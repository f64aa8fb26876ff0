"""What every move is handed: the chain's `State`, and the `Kernel` that holds the moves' tuning."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from pmbandit.samplers.kernels.density import GRADIENT, Density
from pmbandit.samplers.kernels.integrator import POSITION
from pmbandit.samplers.kernels.mixture import Mixture
from pmbandit.samplers.kernels.trajectory import CURRENT, POINTS, Nuts, Tree

AXIS = np.dtype(
    [
        ("centre", float),  # The posterior's centre.
        ("scale", float),  # The posterior's standard deviation.
        ("slice_chance", float),  # The chance of a slice move in a transition.
        ("carry_chance", float),  # The chance of one that takes the coordinate's children along.
        ("lowest", float),  # The ends of a discrete coordinate's usual range of levels.
        ("highest", float),
        ("switched", np.int64),  # The continuous coordinate that it switches on or off, or -1.
        ("prior_centre", float),
        ("prior_scale", float),
    ]
)
"""What the moves of one coordinate know about it."""

INFO = np.dtype(
    [
        ("step_size", float),
        ("energy", float),
        ("acceptance_rate", float),
        ("tree_depth", np.int64),
        ("region", np.int64),  # The region that the position is likeliest to belong to.
        ("is_diverging", np.bool_),
        ("is_blocked", np.bool_),  # Whether the trajectory ended at a hard bound.
        ("has_gradient", np.bool_),  # Whether the tree still holds the position's gradient.
        ("opens_draw", np.bool_),  # Whether this is the first transition of a draw.
    ]
)
"""What the moves and the loop around them tell each other about the present transition."""


class Hierarchy(NamedTuple):
    function: int
    """The address of the code that gives each coordinate's prior location and scale."""
    depth: int
    """The number of generations below the top, which is 0 in a model without a hierarchy."""


class Kernel(NamedTuple):
    """A frozen Markov kernel: the moves of one transition, and their tuning."""

    moves: np.ndarray
    """The addresses of the compiled moves, in their order. Each leaves the posterior as it is."""
    nuts: Nuts
    mixture: Mixture
    """The regions. Without jumps, it has only the main region's metric."""
    jump_count: int
    differences: np.ndarray
    """Each row is the difference between two peaks. There may be none."""
    difference_count: int
    """How many shifts by those differences are tried in a transition."""
    axes: np.ndarray
    """An `AXIS` for each coordinate."""
    hierarchy: Hierarchy


class State(NamedTuple):
    """A chain's position, with the arrays that a move may overwrite, since it cannot allocate."""

    density: Density
    stream: np.ndarray
    position: np.ndarray
    """A move changes it in place. It is a view of the tree's current point."""
    continuous_size: int
    """How many of the leading coordinates are continuous."""
    info: np.ndarray
    """One element of the dtype `INFO`."""
    tree: Tree
    proposal: np.ndarray
    spare: np.ndarray
    """This and `proposal` are scratch space, as long as the position."""
    conditional_priors: np.ndarray
    """The output of `Hierarchy.function`: from `GRADIENT` on, the locations and then the scales."""
    shares: np.ndarray
    """Room for a share of each component of the mixture."""
    diagonal_metric: np.ndarray


@register_jitable
def new_state(density: Density, kernel: Kernel, continuous_size: int, seed: int) -> State:
    size = len(kernel.axes)
    stream = np.empty(1, np.uint64)
    stream[0] = seed
    tree = Tree(np.zeros((POINTS, 3, size)), np.empty((kernel.nuts.max_treedepth + 2, 3, size)))
    return State(
        density=density,
        stream=stream,
        position=tree.points[CURRENT, POSITION],
        continuous_size=continuous_size,
        info=np.empty(1, INFO),
        tree=tree,
        proposal=np.empty(size),
        spare=np.empty(size),
        conditional_priors=np.empty(GRADIENT + 2 * size),
        shares=np.empty(len(kernel.mixture.components)),
        diagonal_metric=np.empty((1, continuous_size + 1)),
    )
