"""A few generated models, and the proof that their oracles and comparisons can be trusted.

`python -m tests.generated` judges many more.
"""

import warnings
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile.mode import Mode
from scipy import signal, special, stats

import pmbandit as pb
from tests.generated import Case, generate, judge
from tests.generated.axes import HalfLine, Levels, Line, Segment
from tests.generated.catalogue import GAUSSIAN_EVERY
from tests.generated.comparison import compare, limit
from tests.generated.gaussian import gaussian_case
from tests.generated.play import stops
from tests.generated.quadrature import NotConverged, integrate
from tests.generated.small import compose
from tests.generated.verdict import CRASHED, FLAGGED, REFUSED, RIGHT, WRONG
from tests.generated.workers import Job, run_all
from tests.statistics import assert_moments

SEED, SAMPLE = 1, 8
SHARES = np.array([0.001, 0.02, 0.2, 0.5, 0.8, 0.98, 0.999])


@pytest.mark.slow
@pytest.mark.parametrize("indices", [(0, 1, 2, 7), (3, 4, 5, 6)], ids=["quicker", "slower"])
def test_generated_models_are_right_and_seldom_flagged(indices):
    verdicts = []
    for case in (generate(SEED, index) for index in indices):
        finding = judge(case, models=SAMPLE)
        assert finding.verdict in (RIGHT, FLAGGED), f"{case.description}\n{finding.table()}"
        verdicts.append(finding.verdict)
    assert verdicts.count(FLAGGED) <= 1  # If 4% are flagged, two of four has a chance under 1%.


def test_a_model_depends_on_its_seed_and_index_alone():
    first, other, again = generate(SEED, 4), generate(SEED, 8), generate(SEED, 4)
    assert first.description == again.description != other.description


# The oracles


def pymc_log_density(model, history, theta):
    """Evaluate the model itself at each draw, in Python, which is quicker than compiling it."""
    plain = remove_value_transforms(model)
    for name, values in history.items():
        plain[name].set_value(values.astype(plain[name].dtype))
    function = plain.compile_logp(mode=Mode("py", "fast_compile"))
    count = len(next(iter(theta.values())))
    with np.errstate(all="ignore"):
        return np.array(
            [
                function({rv.name: theta[rv.name][k].astype(rv.dtype) for rv in plain.free_RVs})
                for k in range(count)
            ]
        )


@pytest.mark.parametrize(
    "index", [pytest.param(i, marks=[] if i < 3 else pytest.mark.slow) for i in range(40)]
)
def test_the_oracles_density_is_the_models(index):
    rng = np.random.default_rng([SEED, index])
    recipe = compose(rng)
    axes = {name: prior.axis for name, prior in recipe.priors.items()}
    try:
        theta = integrate(recipe.log_density, axes, dict, recipe.truths, rng).draw(10, rng)
    except NotConverged:
        pytest.skip("no oracle")
    theirs = pymc_log_density(recipe.build(), {"x": recipe.x, "y": recipe.y}, theta)
    assert np.ptp(recipe.log_density(theta) - theirs) < 1e-3


@pytest.mark.parametrize("index", range(8))
def test_the_closed_form_is_the_models(index):
    rng = np.random.default_rng([SEED, index])
    case = gaussian_case((SEED, index), rng)
    theta, oracle = case.oracle.draw(4, rng), case.oracle
    flat = np.column_stack(list(theta.values())) - oracle.mean
    ours = -0.5 * np.sum(np.linalg.solve(oracle.root, flat.T) ** 2, axis=0)
    assert np.ptp(ours - pymc_log_density(case.model, case.history, theta)) < 1e-3


def integrated(log_density, hints=(), **axes):
    rng = np.random.default_rng(1)
    return integrate(lambda theta: log_density(**theta), axes, dict, hints, rng)


def assert_cdf(oracle, name, points, shares=SHARES):
    error = np.sqrt(shares * (1 - shares) / oracle.effective_size)
    # The far ends of a thin ridge may go unseen. A series of draws cannot show so little mass.
    assert np.all(np.abs(oracle.cdf(name, points) - shares) < 4.5 * error + 5e-4)


@pytest.mark.parametrize(
    ("known", "axis"),
    [
        (stats.norm(900, 1e-3), Line(1, 1e4)),
        (stats.cauchy(), Line(1, 1e5)),
        (stats.gamma(0.5), HalfLine(1)),
        (stats.pareto(200, scale=3), HalfLine(1)),
        (stats.beta(0.5, 3000), Segment(0, 1)),
    ],
    ids=["far and narrow", "heavy tails", "pole", "wall", "skewed"],
)
def test_quadrature_matches_a_known_distribution(known, axis):
    oracle = integrated(lambda a: known.logpdf(a), a=axis)
    assert_cdf(oracle, "a", known.ppf(SHARES))
    assert oracle.log_evidence == pytest.approx(0, abs=4.5 / np.sqrt(oracle.effective_size))


def test_quadrature_follows_a_thin_curved_ridge():
    def log_density(a, b):
        return stats.norm.logpdf(a) + stats.norm.logpdf(b, a**2, 0.01)

    oracle = integrated(log_density, a=Line(1, 200), b=Line(1, 200))
    assert_cdf(oracle, "a", stats.norm.ppf(SHARES))


def test_quadrature_reaches_a_funnels_neck():
    spread = stats.lognorm(2)

    def log_density(tau, a, b):
        return spread.logpdf(tau) + stats.norm.logpdf([a, b], 0, tau).sum(axis=0)

    oracle = integrated(log_density, tau=HalfLine(1), a=Line(0.01, 1e6), b=Line(0.01, 1e6))
    assert_cdf(oracle, "tau", spread.ppf(SHARES))


@pytest.mark.parametrize(("sd", "hints"), [(0.3, []), (1e-3, [{"on": 0, "a": 20.002, "b": 7}])])
def test_quadrature_weighs_a_narrow_mode_against_a_wide_one(sd, hints):
    """A needle on another mode's slope needs a hint, which may have the wrong signs."""

    def log_density(on, a, b):
        narrow = stats.norm.logpdf(a, 20, sd) + stats.norm.logpdf(b, -7, sd)
        wide = stats.norm.logpdf(a) + stats.norm.logpdf(b)
        return np.logaddexp(np.log(0.3) + narrow, np.log(0.7) + wide) + on * np.log(9)

    oracle = integrated(log_density, hints, on=Levels(2), a=Line(1, 200), b=Line(1, 200))
    assert_cdf(oracle, "a", [10], np.array([0.7]))
    assert_cdf(oracle, "on", [0], np.array([0.1]))
    rng = np.random.default_rng(1)
    assert_moments(oracle.scores(oracle.draw(2000, rng), rng)["on"], 0, 1)


def test_quadrature_says_when_it_has_not_converged():
    def log_density(a, b):
        return stats.norm.logpdf(a) + stats.norm.logpdf(b, a, 1e-7)

    with pytest.raises(NotConverged):
        integrated(log_density, a=Line(1, 200), b=Line(1, 200))


# The comparison, at the threshold of a run of 300 models


def failed_statistics(scores):
    figures = compare("", {"a": scores}, np.ones(len(scores), bool), 20_000, is_series=True)
    return {figure.statistic for figure in figures if abs(figure.z) > limit(56, 300)}


def autoregressive(noise, correlation):
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)


@pytest.mark.parametrize(
    ("statistic", "bug"),
    [
        ("mean", lambda z: z + 0.25),
        ("sd", lambda z: 0.83 * z),
        ("lower tail", lambda z: z.clip(min=-2)),
        ("upper tail", lambda z: z.clip(max=2)),
        ("autocorrelation", lambda z: autoregressive(z, 0.27)),
    ],
)
def test_each_statistic_catches_its_planted_bug(statistic, bug):
    scores = np.random.default_rng(1).normal(size=1500)
    assert not failed_statistics(scores)
    assert statistic in failed_statistics(bug(scores))


def test_the_promised_autocorrelation_gives_no_more_alarms_than_stated():
    series = autoregressive(np.random.default_rng(1).normal(size=(300, 500)), 0.035)
    trusted = np.ones(500, bool)
    found = [compare("", {"a": row}, trusted, np.inf, is_series=True) for row in series]
    alarms = np.sum([[abs(f.z) > stats.norm.isf(0.025) for f in row] for row in found], axis=0)
    assert alarms.max() <= stats.binom.isf(1e-4, len(series), 0.05)


# The verdicts, with a stand-in for the bandit


@cache
def two_modes():
    def log_density(a):
        return special.logsumexp(stats.norm.logpdf([a + 5, a - 5]), b=[[0.15], [0.85]], axis=0)

    return integrated(log_density, a=Line(1, 200))


def verdict_on(fault):
    """Judge exact draws after `fault(draw, asks, was_loaded)` has been at them."""

    def bandit(history, *, sampler, random_seed):
        draws = enumerate(two_modes().draw(2000, random_seed)["a"])

        def ask():
            asks, draw = next(draws)
            return SimpleNamespace(diagnostics={}, theta={"a": fault(draw, asks, len(history) > 0)})

        return SimpleNamespace(ask=ask, observe=lambda rows: None)

    class Planted(Case):
        def bandit(self, history, **options):
            return bandit(history, **options)

    unused = {"summary": "", "description": "", "build": None, "actions": {}}
    history = {"y": np.zeros(30)}
    case = Planted(key=(SEED, 0), size=1, history=history, oracle=two_modes(), **unused)
    return judge(case, models=300).verdict


def warn(draw):
    warnings.warn("In doubt.", pb.SamplerWarning, stacklevel=1)
    return draw


def refuse(draw):
    raise pb.SamplerError("No draw.")


FAULTS = {
    "exact": (lambda draw, asks, loaded: draw, RIGHT),
    "missed mode": (lambda draw, asks, loaded: abs(draw), WRONG),
    "cold first draw": (lambda draw, asks, loaded: draw if asks else 9.0, WRONG),
    "wrong row by row": (lambda draw, asks, loaded: draw if loaded else draw + 0.5, WRONG),
    "standing still": (lambda draw, asks, loaded: 5.0, WRONG),
    "always warned": (lambda draw, asks, loaded: warn(abs(draw)), FLAGGED),
    "warned once": (lambda draw, asks, loaded: abs(draw if asks else warn(draw)), WRONG),
    "refusal": (lambda draw, asks, loaded: refuse(draw), REFUSED),
    "bug": (lambda draw, asks, loaded: draw.missing, CRASHED),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_gets_its_verdict(name):
    fault, verdict = FAULTS[name]
    assert verdict_on(fault) == verdict


@pytest.mark.parametrize("index", [0, 2, GAUSSIAN_EVERY // 2])
def test_an_oracles_own_draws_pass(index):
    case, rng = generate(SEED, index), np.random.default_rng(1)
    for scores in case.oracle.scores(case.oracle.draw(1500, rng), rng).values():
        assert not failed_statistics(scores)


@pytest.mark.parametrize("length", [0, 1, 5, 13, 4000])
def test_every_row_is_fed_and_the_last_comes_alone(length):
    counts = stops(length)
    assert counts[0] == 0
    assert counts[-2:] == [length - 1, length] or counts == [length]


@pytest.mark.slow
def test_a_model_that_runs_out_of_time_is_reported_and_the_run_goes_on():
    hurried = Job(SEED, 0, SAMPLE, "auto", time_limit=0.01)
    first, second = run_all([hurried, hurried._replace(time_limit=600)], cores=1)
    assert (first.finding.verdict, first.finding.reason) == (CRASHED, "no end within 0.01 s")
    assert second.finding.figures
