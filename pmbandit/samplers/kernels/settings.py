"""The thresholds that are compiled into the kernels. The others are in `samplers/settings.py`."""

from typing import NamedTuple


class RoundOff(NamedTuple):
    """Far out, terms such as log Γ cancel to noise, which can be higher than any true peak."""

    relative_nudge: float = 1e-13
    """The change of position under which a density is tested for round-off."""
    noise: float = 0.1
    """The density is round-off if that change moves it by more than this many nats."""
    largest_gain: float = 50.0
    """A far move that gains more nats than this is refused: at equilibrium only round-off does."""
    far_jump: float = 3.0
    """A jump is tested if its Student-t proposal was stretched by more than this factor."""
    far_slice: float = 2.5
    """A slice move is tested if it ends beyond this, on the asinh scale."""


class Trajectory(NamedTuple):
    """Energy errors, in nats."""

    step_tolerance: float = 2.5
    """A step is halved if the energy ranges by more within it. A Gaussian's steps seldom do."""
    divergence_threshold: float = 1000.0
    """A trajectory whose steps may not be halved has diverged beyond this error."""
    largest_drift: float = 30.0
    """Halved steps each keep the energy. If they lose this much in all, the gradient is wrong."""


class Slices(NamedTuple):
    width: float = 8.0
    """The width of the first interval, on the asinh scale."""
    most_shrinks: int = 100
    """After this many rejected points, the coordinate stays where it is."""


class Levels(NamedTuple):
    """The moves of a discrete coordinate."""

    most_levels: int = 10_000
    """A coordinate with a wider range gets no Gibbs step, only slice moves."""
    levels_a_transition: int = 64
    """With more, a Gibbs step opens each draw, and later ones are rationed to this mean cost."""
    newton_steps: int = 3
    """The steps that locate the conditional posterior of a coefficient that a level switches."""
    nu: int = 4
    """The degrees of freedom of the proposal for that coefficient."""


class Necks(NamedTuple):
    """The trajectory of a hierarchy's group effects alone."""

    max_treedepth: int = 4
    most_halvings: int = 2
    """Both are low, since the metric suits the effects' prior."""
    pinned_ratio: float = 3.0
    """An effect whose prior is this many times as wide as its posterior is in no neck."""


class Climbs(NamedTuple):
    """The optimiser that looks for peaks."""

    memory: int = 8
    """How many steps L-BFGS remembers."""
    least_gain: float = 1e-5
    """A climb has arrived when its next step promises fewer nats than this, twice running."""
    most_trials: int = 40
    """The most evaluations in one line search."""


ROUND_OFF = RoundOff()
TRAJECTORY = Trajectory()
SLICES = Slices()
LEVELS = Levels()
NECKS = Necks()
CLIMBS = Climbs()
