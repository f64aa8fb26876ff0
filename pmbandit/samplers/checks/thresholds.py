"""The thresholds of every check. Cost is counted in evaluations of the density, never timed."""

# Are successive draws independent?

AUTOCORRELATION = 0.035
"""What may remain between one draw and the next."""
FEWEST_TRANSITIONS = 3
MISFIT_FREE, MISFIT_COST = 0.05, 3.0
"""Away from a Gaussian a chain lingers in tails, and forgets more slowly than short lags suggest.

Each unit of misfit beyond the free part multiplies a draw's transitions by this much more.
"""
MOST_EVALUATIONS = 30_000
"""A draw that needs more is flagged."""
SLOW = 16
"""NUTS alone is given this many transitions a draw, before slice moves are added."""
TAME = 0.3
"""Slice moves stop again once a posterior is one region, with less misfit than this."""
WALL_SHARE = 0.03
"""A posterior has walls if they end more than this share of trajectories."""
DIVERGENT_SHARE = 0.01
"""Draws are flagged if more than this share of trajectories diverge, even with steps halved."""

# Has a warm-up ended?

FEWEST_CHAINS, MOST_CHAINS = 4, 8
RUN_LENGTH = 6
"""Chains agree when each has run this many times as long as they need, together, to forget."""
STUCK = 0.3
"""Chains that keep this much autocorrelation over half their run are in different places."""
APART = 2.0
"""Regions are apart if some coordinate's means differ by this many sds of a difference."""
OTHER_SCALE = 4.0
"""With few parameters, regions are also apart if some coordinate's sds differ by this factor."""
CLIFF = -1e10
"""Below this log density, a place is suspect: a log link on unscaled columns can give -1e200."""
LAPLACE_ERROR = 0.25
"""A peak's Gaussian fits if the variance of its log weights is under 1 plus this a parameter."""


def deepest_draw(size: int) -> float:
    """Return how far a log-concave density's draw may lie below its peak, in nats.

    A cone is the worst case, and its gap is Gamma(size).
    """
    return 2 * size + 30


# Is there another mode?

FEW_PARAMETERS = 6
"""Up to here a jump from the prior has a fair chance, so searches and moves are thorough."""
SOME_PARAMETERS = 32
"""Up to here, slicing every coordinate and warming up from the raw prior are affordable."""
MOST_REGIONS = 128
UNCONFIRMED_SHARE = 0.05
"""A search that runs out is flagged if modes that it met once, or cannot hold, have this mass.

That share estimates the mass of the modes that it never met (Good, 1953).
"""
GROWTH = 2.0
"""The search is repeated when the history has grown by this factor."""
NARROWING = 1.6
"""It is also repeated when new rows have changed some coordinate's sd by this factor."""
FOLLOW_UP = 8
"""After a surprise it is repeated so many rows later, and whenever the rows since have doubled."""
LEAST_HEADROOM, HEADROOM_SHARE = 6.0, 0.25
"""And when a run of rows favours a watched place by these nats, and this share of its deficit."""


def negligible(size: int) -> float:
    """Return the gap in log mass at which a region is dropped. Large models' masses are rough."""
    return 12 + size / 4


# What do new rows call for? Shocks are in squared posterior sds: see `kernels.shock`.

MILD_SHOCK = 2.0
"""Beyond here, the next draw's transitions are doubled."""
SHARP_SHOCK = 6.0
"""Beyond here, the metric is refitted first. Halved steps make up for a smaller change."""
LARGE_SHOCK = 30.0
"""Beyond here, the chain warms up again."""
DRIFT = 0.4
"""The metric is also refitted once the shocks add up to a mild one, plus this a parameter."""
QUIET = 0.3
"""Long lags are measured only while the shocks add up to less: drift looks like stickiness."""

# Can SMC's particles be trusted?

TRUSTED_PARTICLES = 0.25
"""The share of particles that must be effective and distinct, for one to serve as a draw."""
DISAGREEMENT = 3.5
"""Standard errors by which particles and the chain may differ, beyond the largest by chance."""
