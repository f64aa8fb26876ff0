"""The sampler's thresholds, with one class for each step of its loop.

Work is counted in evaluations of the density and is never timed, so a seed always gives the same
draws. The thresholds that are compiled into kernels are in `kernels/settings.py`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """How work is rationed. What is done for every coordinate thins out as a model grows."""

    evaluations_a_draw: int = 30_000
    """A draw that needs more is flagged. A pilot chain gets as many."""
    search_coordinates: int = 96
    """A round of a search climbs from this many draws of the prior, divided by the model's size."""
    fewest_starts: int = 6
    most_starts: int = 24
    """That number is kept between these two."""
    fewest_rounds: int = 3
    most_rounds: int = 32
    """The same number limits the rounds of a search, and is kept between these two."""
    evaluations_a_search: int = 300_000
    """A search that has made its fewest rounds starts no other after this many evaluations."""
    curvature_coordinates: int = 768
    """The curvature is taken at this many peaks, divided by the model's size."""
    slices_a_transition: int = 8
    """A transition slices about this many coordinates, chosen at random, unless bounds are hard."""
    least_slice_chance: float = 0.25
    """Slices are not worth their cost if each coordinate's chance would be less than this."""
    largest_jump: int = 6
    """Up to this many parameters, a proposal from the prior or a rough fit has a fair chance."""
    spare_search_work: int = 300_000
    """Follow-up searches are made if one takes fewer evaluations times parameters than this."""
    threaded_work: int = 4000
    """Draws share the cores if one takes more than this, by `Tuning.work_of_a_draw`."""
    pooled_work: int = 10_000
    """A pool's draws are independent if one takes no more, and else may be closer together."""

    def starts(self, size: int) -> int:
        return min(max(self.search_coordinates // size, self.fewest_starts), self.most_starts)

    def rounds(self, size: int) -> int:
        return min(max(self.search_coordinates // size, self.fewest_rounds), self.most_rounds)

    def slice_chance(self, continuous_size: int) -> float:
        chance = min(self.slices_a_transition / max(continuous_size, 1), 1.0)
        return chance if chance >= self.least_slice_chance else 0.0

    def can_jump(self, size: int) -> bool:
        return size <= self.largest_jump


@dataclass(frozen=True)
class Search:
    """The search for peaks."""

    prior_draws: int = 256
    """How many draws of the prior show its range."""
    level_margin: float = 0.03
    """The share of a discrete range that is added at each end, which those may have missed."""
    most_switch_levels: int = 8
    """A discrete variable with more levels is not taken for a switch on a coefficient."""
    candidates_a_start: int = 8
    """Half of a round's starts are the likeliest of this many times as many draws."""
    reaches: tuple[float, ...] = (1.5, 2.5, 5, 12)
    """Rows in conflict with the prior put a mode this many times as far out as its draws go."""
    element_share: float = 0.75
    """The share of crossovers that swap one element, as of one arm, and not a whole variable."""
    most_scanned: int = 512
    """So many coordinates of the best peak are moved across their prior, to see beyond valleys."""
    most_from_scan: int = 64
    """How many of the points so found become starts."""
    steps: tuple[int, ...] = (300, 30, 10, 3, 0)
    """The most steps of a climb, and of its retries if it ends in a neck or in round-off."""
    likelihood_steps: tuple[int, ...] = (40, 15, 5, 0)
    """The same for the likelihood alone, which need only give a direction."""
    neck_nudge: float = 1e-5
    neck_change: float = 10.0
    """A climb is down a neck if that relative nudge, either way, moves the density so many nats."""
    cliff: float = -1e10
    """Below this log density, a place is suspect: a log link on unscaled columns gives -1e200."""
    cliff_evaluations: int = 200
    """The most that one climb off such a cliff may take."""
    counted_level_sets: int = 8
    """Modes are counted within this many sets of discrete values: those with the highest peaks."""


@dataclass(frozen=True)
class Valleys:
    """Two places belong to one mode if some path between them has no valley."""

    least_dip: float = 0.01
    """A path has a valley if it falls this many nats below its lower end."""
    fractions: tuple[float, ...] = (0.503, 0.271, 0.743, 0.097, 0.019, 0.887, 0.003)
    """Where a straight path is tested, from its lower end. No period fits them all."""
    neighbours: int = 4
    """A place is a mode of its own if valleys part it from this many of the nearest higher ones."""
    most_legs: int = 32
    """A path along a bent ridge has at most this many straight legs."""
    steps_a_leg: int = 30
    """The most steps of the climb that brings a leg's end back to the ridge."""
    longest_leg: float = 0.5
    shortest_leg: float = 0.005
    """A leg's length is kept between these shares of the way that is left."""


@dataclass(frozen=True)
class Regions:
    """The components of the mixture that the moves are fitted to."""

    most: int = 128
    most_with_levels: int = 16
    """The most regions: with continuous variables only, and with discrete ones too."""
    negligible_nats: float = 12.0
    negligible_nats_a_parameter: float = 0.25
    """A region is dropped if its log mass is this far below the best. Large models' are rough."""
    laplace_draws: int = 16
    laplace_error: float = 0.25
    """A peak is Gaussian if so many draws' log weights vary by under 1 plus this a parameter."""
    apart: float = 2.0
    """Regions overlap unless some coordinate's means differ by this many sds of a difference."""
    other_scale: float = 4.0
    """Where jumps are likely, regions are also kept apart if some sd differs by this factor."""
    unconfirmed_share: float = 0.05
    """A search that runs out is flagged if modes that it met once, or cannot hold, have this mass.

    That share estimates the mass of the modes that it never met (Good, 1953).
    """

    def negligible(self, size: int) -> float:
        return self.negligible_nats + self.negligible_nats_a_parameter * size


@dataclass(frozen=True)
class Pilots:
    """A pilot chain measures a mode that its curvature describes badly."""

    from_peaks: int = 4
    """So many peaks of each kind get one. Further peaks do until so many in a row add no region."""
    from_prior: int = 2
    """So many more start from draws of the prior."""
    most_windows: int = 30
    first_length: int = 12
    added_length: int = 3
    longest: int = 48
    """Each window has that many more transitions than the last, from the first length to this."""
    first_treedepth: int = 5
    windows_a_depth: int = 4
    """Early trees are kept short, since a better metric is cheaper than a long trajectory."""
    step_gain: float = 1.5
    loose_shrinkage: float = 0.1
    """Until it settles, a pilot adapts its step and its metric faster than other chains do."""
    level_nats: float = 3.0
    level_nats_a_root: float = 1.5
    """The mean log density is level if it moves less than this, which grows as the size's root."""
    steady_change: float = 2.5
    steady_change_a_window: float = 0.125
    """The metric is steady if a fit rescales it by less than this, which grows with each window."""
    upheaval: float = 100.0
    """A low-rank metric that a fit rescales by more than this starts again from its diagonal."""
    runaway: float = 1e30
    """A pilot stops this far out, where only a flat prior lets it go."""


@dataclass(frozen=True)
class Adaptation:
    """Fitting the metric and the step size to a window of transitions."""

    burn_in_share: float = 0.2
    """The share of a window that the fit leaves out."""
    step_gain: float = 0.6
    """Within a window, the log step follows the excess acceptance rate by this much at first."""
    step_gain_a_transition: float = 1 / 30
    most_step_gain: float = 1.5
    """Between draws, it follows by that much for each transition seen, and at most by this."""
    least_step: float = 0.02
    most_step: float = 2.0
    """In units of the step that suits a Gaussian. Halving takes care of what needs less."""
    fewest_points: int = 12
    """A region with fewer states in the window keeps its metric."""
    bound_share: float = 0.03
    """A posterior has hard bounds if they end more than this share of trajectories."""
    slow_transitions: int = 16
    """Slice moves are added if a draw is so long that they would visit each coordinate so often."""
    tame_non_gaussianity: float = 0.3
    """They stop again once the posterior is one region, and is nearer to a Gaussian than this."""


@dataclass(frozen=True)
class Metrics:
    """The form of a metric, and its fits to curvature and to gradients."""

    largest_dense: int = 128
    """A dense metric costs the square of the size at every step, and the cube at every fit."""
    most_directions: int = 512
    least_stretch: float = 1.6
    """A low-rank metric keeps directions whose sd differs by this factor from the diagonal's."""
    largest_curvature: int = 2500
    """Beyond this many parameters no curvature is taken, since it costs their square in memory."""
    most_passes: int = 10
    most_rescaling: float = 1e3
    settled_rescaling: float = 1.5
    """Curvature is measured again until a pass rescales no direction by more than this."""
    most_influence: float = 4.0
    """In a fit, a squared whitened gradient counts for at most about this many times the median."""
    most_low_rank_shrinkage: float = 0.1
    """A low-rank fit finds each number by itself, and needs little shrinking."""
    low_rank_points: int = 100
    dense_points: int = 40
    """A fit takes that many states if it is low-rank, and else this many plus two a parameter."""


@dataclass(frozen=True)
class WarmUp:
    """Running chains until they agree."""

    fewest_chains: int = 4
    most_chains: int = 8
    """One chain starts in each region, within these limits."""
    first_length: int = 32
    most_states: int = 128
    """Each chain's first window on an easy posterior, and on others. Longer ones are thinned."""
    run_length: int = 6
    """Chains agree when each has run this many times as long as they need, together, to forget."""
    stuck: float = 0.3
    """Chains that keep this much autocorrelation over half their run are in different places."""
    unaided_draws: int = 2
    """Chains that try to agree without a map get this many draws' budget of evaluations."""


@dataclass(frozen=True)
class Proposals:
    """How much each move does in a transition."""

    halvings: int = 10
    halvings_in_hierarchy: int = 4
    """A step may be halved so often. Carrying a group down a neck is cheaper than small steps."""
    carried_a_variable: int = 8
    """About this many of a parent's elements are sliced together with their children."""
    most_jumps: int = 16
    prior_share: float = 0.2
    even_share: float = 0.3
    """Of the jumps, those as wide as the prior, and those shared evenly among the regions."""
    tries_a_difference: int = 4
    most_difference_tries: int = 64
    """Each difference between peaks is tried about that often, up to this many tries in all."""


@dataclass(frozen=True)
class Independence:
    """How many transitions make one draw."""

    autocorrelation: float = 0.035
    """What may remain between one draw and the next."""
    fewest_transitions: int = 3
    gaussian_enough: float = 0.05
    margin_slope: float = 3.0
    """Away from a Gaussian a chain lingers in tails, and forgets more slowly than short lags show.

    So the transitions are multiplied by 1 plus this times the non-Gaussianity beyond that much.
    """
    most_margin: float = 2.0
    full_margin_size: int = 8
    """With more parameters than this, the worst one is seldom Gaussian, and that is the limit."""
    states_a_draw: int = 4
    """A draw records from this many states to twice as many, however many transitions it takes."""
    remembered_pairs: int = 4000
    fading: float = 0.8
    """An autocorrelation averages about so many pairs. If a fit leaves it out, it fades by this."""
    fewest_pairs: int = 11
    """An autocorrelation that rests on fewer pairs of states is dropped."""
    fewest_states: int = 24
    states_a_lag: int = 32
    """Autocorrelation needs that many new states, and this many for each step of a long lag."""
    non_gaussianity_gain: float = 0.25
    """The running non-Gaussianity moves by this share of the way to each fit's."""
    divergent_share: float = 0.01
    """Draws are flagged if more than this share of trajectories diverge, even with steps halved."""
    flagged_work_share: float = 0.1
    """A draw that is flagged as too slow gets only this share of a draw's budget."""


@dataclass(frozen=True)
class Monitoring:
    """What new rows call for. A shift is about how many posterior sds they move the posterior."""

    probes: int = 24
    """The shift is measured at this many of the chain's latest states."""
    nats_a_sd: float = 2.5
    """A shift of one sd puts their best log weight about this far above their lower quartile."""
    lengthen_above: float = 0.8
    """After a larger shift, the next draw's transitions are doubled."""
    refit_above: float = 1.7
    """After a larger shift, the metric is refitted. Halved steps make up for a smaller change."""
    rediscover_above: float = 4.0
    """After a larger shift, the search and the warm-up are made again."""
    largest_deficit: float = 40.0
    """They also are if the rows leave the chain's own state this many nats below the best probe."""
    drift: float = 1.0
    drift_a_parameter: float = 0.2
    """The metric is also refitted once the squared shifts add up to this, which grows with size."""
    quiet_drift: float = 0.15
    """Long lags are measured only while they add up to less, since drift looks like stickiness."""
    first_interval: int = 16
    longest_interval: int = 256
    """Without new rows, the draws between two fits grow from that number to this."""
    growth: float = 2.0
    """The search is repeated when the history, or the rows since a sharp shift, grow by this."""
    follow_up_rows: int = 8
    """The first search after a sharp shift comes this many rows later."""
    narrowing: float = 1.6
    search_share: float = 0.5
    """It is also repeated when an sd changes by that factor, if it costs this share of draws."""
    most_rivals: int = 32
    own_distance: float = 3.0
    """So many lesser peaks are watched, unless within this many times a draw's usual distance."""
    least_headroom: float = 6.0
    headroom_share: float = 0.25
    """Rows that favour one by those nats, and this share of its deficit, call for a search."""


@dataclass(frozen=True)
class Tempering:
    """Bringing rows into weighted particles. Shares are of the number of particles."""

    resample_below: float = 0.5
    """Particles are resampled and moved when a smaller share is effective."""
    stage_leaves: float = 0.4
    """The share that one stage may leave effective."""
    few_survivors: float = 0.1
    """If rows rule out all but a smaller share, they are brought in half at a time."""
    most_stages: int = 300
    decorrelated: float = 0.3
    """Particles are moved until their correlation with where they were is below this."""
    most_windows: int = 4
    transitions_a_window: int = 3
    """They get at most that many windows of this many transitions, with a fit before each."""
    stalled: float = 0.9
    """Moves have stalled if a window leaves this share of the correlation."""
    max_treedepth: int = 4
    halvings: int = 3
    """Particles take short trajectories."""
    scouts: int = 200
    """So many particles close in on a sliver that hard constraints allow, if no draw hits it."""


@dataclass(frozen=True)
class Reuse:
    """When weighted particles may stand in for fresh draws."""

    trusted_share: float = 0.25
    """SMC draws from its particles while at least this share is effective."""
    topped_up_share: float = 0.6
    """Particles that come from the chain gain one a round, until this share is effective."""
    compared_draws: int = 64
    disagreement: float = 3.5
    """Particles may differ from so many of the chain's draws by this many standard errors."""
    hints: int = 8
    """So many particles serve as further starts for a search."""
    long_history: int = 256
    """Beyond this many distinct rows, the first draw after new rows is a particle, unmoved."""
    handover_rows_a_parameter: int = 1500
    fewest_handover_rows: int = 6000
    """From this many distinct rows on, `"auto"` keeps particles beside NUTS, which is cheaper."""
    fewest_pooled: int = 100
    """A smaller pool could not tell when its weights had degenerated."""
    pool_uses: int = 2
    """How often a pool's draws may be picked over by one run of a rule, or by reports."""
    audits: int = 3
    heaviest_audit: float = 8.0
    """So many fresh draws test a rough pool. None may deserve this many times the mean weight."""
    antithetic_draws_a_parameter: int = 8
    antithetic_share: float = 0.8
    """A Gaussian's draws can make a pool if there are so many, and this share is effective."""


@dataclass(frozen=True)
class Processes:
    """Gaussian processes on the columns."""

    most_marginal_inputs: int = 1000
    most_latent_inputs: int = 256
    """A history may have so many distinct rows of a process's inputs."""
    least_capacity: int = 16
    """A position has room for this many latent values, or for the next power of two that serves."""
    first_site_fits: int = 3
    """A new chain's sites and hyperparameters are fitted to each other this many times."""
    most_newton_steps: int = 30
    pivot_tolerance: float = 1e-11
    """A point needs no anchor if the others leave it this share of the largest variance."""
    indefinite_above: float = 1e-4
    """If they leave it less than minus this share, the kernel is not a covariance."""
    anchors: tuple[int, ...] = (64, 256, 1024)
    missing_variance: float = 0.01
    """Ever more points of a large set are tried, until a draw lacks this share of its variance."""
    most_missing_variance: float = 0.2
    """A draw that lacks more is in doubt. Its sd is then about a tenth too small."""
    pooled_work: float = 5e10
    fewest_positions: int = 100
    """A pool has as many positions as that many operations give, but at least these."""


BUDGET = Budget()
SEARCH = Search()
VALLEYS = Valleys()
REGIONS = Regions()
PILOTS = Pilots()
ADAPTATION = Adaptation()
METRICS = Metrics()
WARM_UP = WarmUp()
PROPOSALS = Proposals()
INDEPENDENCE = Independence()
MONITORING = Monitoring()
TEMPERING = Tempering()
REUSE = Reuse()
PROCESSES = Processes()
