"""One conformance suite for every sampler: faults that bandit libraries have had, by number."""

import itertools
import pickle
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, stats

import pmbandit as pb
from pmbandit.posterior import Posterior
from pmbandit.state import State
from tests import models
from tests.models import ONE_ARM, counts
from tests.statistics import assert_moments, assert_shares

ARMS = {"arm": ["A", "B", "C"]}
CONTEXT = {"segment": 0, "price": [1.0]}
REFIT_ASKS = 400


@pytest.fixture(
    params=[
        pytest.param(pb.NUTS(), id="nuts"),
        pytest.param(pb.SMC(), id="smc"),
        pytest.param(pb.Refit(tune=100), id="refit", marks=pytest.mark.slow),
    ]
)
def sampler(request):
    return request.param


def many(sampler, count=3000):
    """The number of asks on one posterior."""
    return min(count, REFIT_ASKS) if isinstance(sampler, pb.Refit) else count


def several(sampler, count):
    """The number of different posteriors, each of which costs Refit a compile and a warm-up."""
    return 4 if isinstance(sampler, pb.Refit) else count


@contextmanager
def one_run_for(asks):
    """Let Refit's asks read successive stretches of one long ``pm.sample``, to save their cost."""
    sample, stretches = pm.sample, []

    def next_stretch(draws, **options):
        if not stretches:
            run = sample(draws * asks, **options)
            starts = range(0, draws * asks, draws)
            stretches.extend(run.isel(draw=slice(start, start + draws)) for start in starts)
        return stretches.pop(0)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pm, "sample", next_stretch)
        yield


def decisions(bandit, count, context=None, **options):
    with one_run_for(count):
        return [bandit.ask(context, **options) for _ in range(count)]


def arms_bandit(sampler, history=None, actions=ARMS, seed=1):
    return pb.Bandit(models.beta_arms(), actions, history, sampler=sampler, random_seed=seed)


def choices(bandit, count, **options):
    return np.array([decision.index for decision in decisions(bandit, count, **options)])


def draws(bandit, name, count, context=None):
    return np.array([decision.theta[name] for decision in decisions(bandit, count, context)])


def passes(check, *arguments):
    try:
        check(*arguments)
    except AssertionError:
        return False
    return True


def assert_twins(first, second, context=None):
    pd.testing.assert_frame_equal(first.history, second.history)
    assert first.ask(context).value == second.ask(context).value


@pytest.mark.parametrize("shares", [[2 / 3, 1 / 3], [0.114, 0.114, 0.772], [0.82, 0, 0.18]])
def test_random_choices_fail_even_with_refits_number_of_asks(shares):
    runs = np.random.default_rng(1).integers(len(shares), size=(100, REFIT_ASKS))
    assert sum(passes(assert_shares, run, shares) for run in runs) <= 2


@pytest.mark.parametrize(("mean", "sd"), [(0.35, 1), (0, 0.75), (0, 1.35)])
def test_wrong_moments_fail_even_with_refits_number_of_asks(mean, sd):
    runs = np.random.default_rng(1).normal(mean, sd, size=(100, REFIT_ASKS))
    assert sum(passes(assert_moments, run, 0, 1) for run in runs) <= 2


def test_01_exact_ties_are_shared(sampler):
    bandit = pb.Bandit(models.normal_mean(), {"arm": [0, 1, 2]}, sampler=sampler, random_seed=1)
    assert_shares(choices(bandit, many(sampler)), [1 / 3] * 3)


def test_02_an_outcome_that_is_no_number_leaves_no_trace(sampler):
    bandit, twin = (
        pb.Bandit(models.normal_mean(), ONE_ARM, sampler=sampler, random_seed=2) for _ in range(2)
    )
    decision = bandit.ask()
    for outcome in (np.nan, np.inf, None):
        with pytest.raises(pb.DataError, match="'y'"):
            bandit.tell(decision, outcome)
    bandit.tell(decision, 0.5)
    twin.tell(twin.ask(), 0.5)
    assert_twins(bandit, twin)


def test_03_a_nan_reward_names_the_action(sampler):
    bandit = pb.Bandit(
        models.poisson_rate(), {"x": [1, -2, 3]}, reward="logarithm", sampler=sampler
    )
    with pytest.raises(pb.ModelError, match=r"NaN at the action \{'x': -2"):
        bandit.ask()
    assert bandit.decisions.empty


def test_04_a_flat_prior_needs_enough_rows(sampler):
    bandit = pb.Bandit(models.flat_line(), {"x": [0, 1]}, sampler=sampler, random_seed=4)
    with pytest.raises(pb.ModelError, match=r"'(intercept|slope)' has a flat prior"):
        bandit.ask()
    bandit.observe({"x": [2, 2, 2], "y": [1, 2, 3]})
    with pytest.raises(pb.ModelError, match=r"'(intercept|slope)' has a flat prior"):
        bandit.ask()
    bandit.observe({"x": [1, 1, 1], "y": [0, 0, 0]})
    if isinstance(sampler, pb.SMC):  # It has no prior draws to start from, and says so.
        with pytest.raises(pb.ModelError, match="use sampler='nuts'"):
            bandit.ask()
    else:
        assert_moments(draws(bandit, "slope", many(sampler)), 2, np.sqrt(2 / 3))


@pytest.mark.parametrize(
    "seed", [lambda: 42, lambda: np.random.default_rng(42)], ids=["int", "rng"]
)
def test_05_a_seed_repeats_a_run(sampler, seed):
    def global_state():
        return pickle.dumps(np.random.get_state())  # noqa: NPY002

    def run():
        bandit = arms_bandit(sampler, seed=seed())
        for _ in range(3):
            bandit.tell(bandit.ask(), 1)
        return bandit.decisions

    before = global_state()
    first = run()
    pd.testing.assert_frame_equal(first, run())
    assert first["value"].is_unique
    assert global_state() == before


def test_06_a_new_arm_is_explored_and_withdrawal_relabels_nothing(sampler):
    bandit = arms_bandit(sampler, counts(A=(20, 80), B=(20, 80)), {"arm": ["A", "B"]})
    assert_shares(choices(bandit, many(sampler), actions=ARMS), [0.114, 0.114, 0.772], slack=1e-3)
    decision = bandit.ask(actions={"arm": ["B", "C"]})
    assert decision.value == decision.theta["p"]["ABC".index(decision.action["arm"])]


def test_07_each_decision_counts_once_in_any_order(sampler):
    bandit = arms_bandit(sampler)
    first, second = bandit.ask(), bandit.ask()
    bandit.tell(second, 1)
    assert bandit.history["sold"].tolist() == [1]
    assert bandit.decisions["status"].tolist() == ["pending", "told"]
    bandit.tell(first.id, 0)
    with pytest.raises(pb.DataError, match="already told"):
        bandit.tell(first, 0)
    with pytest.raises(pb.DataError, match="no decision 7"):
        bandit.tell(7, 0)
    assert bandit.history["sold"].tolist() == [1, 0]


@pytest.mark.filterwarnings("ignore:pm.sample diverged")  # Its metric cannot span such scales.
def test_08_a_huge_context_gives_a_right_draw(sampler):
    count = 1000
    if isinstance(sampler, pb.Refit):
        sampler, count = pb.Refit(tune=10), 12  # Every trajectory has the greatest length.
    bandit = pb.Bandit(models.contextual(), {"arm": [0]}, [], sampler=sampler, random_seed=8)
    bandit.tell(bandit.ask({"segment": 0, "price": [1e10]}), 0.0)
    bandit.observe([{"arm": 0, **CONTEXT, "y": 1.0}] * 3)
    # The first row only ties the slope to mu / 1e10, so mu learns from the other three alone.
    thetas = [bandit.ask(CONTEXT).theta for _ in range(count)]
    assert np.ptp([theta["mu"][0, 0] for theta in thetas]) > 0.2
    assert_moments([theta["mu"][0, 0] for theta in thetas], 0.75, 0.5)
    assert_moments([1e10 * theta["slope"][0] for theta in thetas], -0.75, np.sqrt(1.25))


def test_09_one_theta_scores_all_actions(sampler):
    bandit = pb.Bandit(models.poisson_rate(), {"x": [0, 0.1]}, reward="shifted", sampler=sampler)
    assert set(choices(bandit, many(sampler, 300))) == {1}


def test_10_one_success_is_chosen_twice_as_often(sampler):
    bandit = arms_bandit(sampler, counts(A=(1, 0)), {"arm": ["A", "B"]})
    assert_shares(choices(bandit, many(sampler)), [2 / 3, 1 / 3])


def test_11_a_wide_arm_competes_with_narrow_ones(sampler):
    bandit = arms_bandit(sampler, counts(A=(600, 400), B=(400, 600), C=(1, 2)))
    assert_shares(choices(bandit, many(sampler)), [0.82, 0, 0.18], slack=2e-3)


@pytest.mark.parametrize(
    ("owner", "method", "error"),
    [(Posterior, "conditioned", pb.SamplerError), (State, "learnt", KeyboardInterrupt)],
)
def test_12_a_repeated_tell_counts_once(sampler, monkeypatch, owner, method, error):
    bandit, twin = arms_bandit(sampler), arms_bandit(sampler)
    decision, original = bandit.ask(), getattr(owner, method)

    def work_and_then_fail(self, *arguments, **options):
        original(self, *arguments, **options)
        monkeypatch.undo()
        raise error

    monkeypatch.setattr(owner, method, work_and_then_fail)
    with pytest.raises(error):
        bandit.tell(decision, 1)
    assert bandit.history.empty
    bandit.tell(decision, 1)
    twin.tell(twin.ask(), 1)
    assert bandit._state.posterior.rows.table.weight() == 1
    assert_twins(bandit, twin)


def test_12_an_interrupted_ask_leaves_no_trace(sampler):
    interruptions = [KeyboardInterrupt]

    def first_arm(f, actions, rng):
        if interruptions:
            raise interruptions.pop()
        return {"arm": "A"}

    bandit, twin = (
        pb.Bandit(models.beta_arms(), ARMS, sampler=sampler, optimizer=first_arm, random_seed=1)
        for _ in range(2)
    )
    with pytest.raises(KeyboardInterrupt):
        bandit.ask()
    assert bandit.decisions.empty
    assert_twins(bandit, twin)


def test_13_one_of_everything_works(sampler):
    bandit = pb.Bandit(models.contextual(), {"arm": [1]}, [], sampler=sampler, random_seed=13)
    bandit.tell(bandit.ask(CONTEXT), 3.0)
    values = [decision.value for decision in decisions(bandit, many(sampler), CONTEXT)]
    assert_moments(values, 2, np.sqrt(2 / 3))


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)], ids=["flat", "column"])
def test_14_a_history_grows_without_broadcasting(sampler, shape):
    bandit = pb.Bandit(models.normal_mean(), ONE_ARM, sampler=sampler, random_seed=14)
    for before, after in itertools.pairwise([0, 0, 1, 2, 70, 100]):
        bandit.observe({"y": np.full(after - before, 0.5).reshape(after - before, *shape[1:])})
        bandit.ask()
    assert_moments(draws(bandit, "mu", many(sampler)), 50 / 101, 101**-0.5)


def test_15_outcomes_must_suit_the_likelihood(sampler):
    poisson = pb.Bandit(models.poisson_rate(), {"x": [0]}, sampler=sampler, random_seed=1)
    bernoulli = arms_bandit(sampler)
    for bandit, name, wrong in [(poisson, "visits", (1.7, -1)), (bernoulli, "sold", (0.7, 2))]:
        decision = bandit.ask()
        for outcome in wrong:
            with pytest.raises(pb.DataError, match=f"'{name}'"):
                bandit.tell(decision, outcome)
        bandit.tell(decision, 1.0)
        bandit.tell(bandit.ask(), True)
        assert bandit.history[name].tolist() == [1, 1]
    normal = pb.Bandit(models.normal_mean(), ONE_ARM, {"y": [0.5] * 10_000}, sampler=sampler)
    assert normal.ask().value == pytest.approx(0.5, abs=0.06)


def test_16_a_large_count_is_kept(sampler):
    history = {"visits": [3_000_000_000]}
    bandit = pb.Bandit(models.poisson_rate(), {"x": [0]}, history, sampler=sampler, random_seed=1)
    assert bandit.history["visits"].tolist() == [3_000_000_000]
    assert bandit.ask().value == pytest.approx(3e9, rel=1e-3)


def test_16_indices_come_in_any_numeric_form(sampler):
    plain = {"arm": [2, 0], "sold": [1, 0]}
    for dtype in (float, "Int64"):
        frame = pd.DataFrame(plain).astype(dtype)
        assert_twins(
            arms_bandit(sampler, frame, frame[["arm"]]), arms_bandit(sampler, plain, [2, 0])
        )


@pytest.mark.parametrize("index", [3, -1, 10**9])
def test_17_an_index_out_of_range_is_refused(sampler, index):
    with pytest.raises(pb.DataError, match=r"'arm'.*between 0 and 2"):
        arms_bandit(sampler, actions={"arm": [0, index]})
    with pytest.raises(pb.DataError, match=r"'arm'.*between 0 and 2"):
        arms_bandit(sampler, {"arm": [index], "sold": [1]})
    with pytest.raises(pb.DataError, match=r"'segment'.*between 0 and 2"):
        pb.Bandit(models.contextual(), ONE_ARM, [], sampler=sampler).ask(
            CONTEXT | {"segment": index}
        )


@pytest.mark.filterwarnings("ignore:pm.sample diverged")  # PyMC counts a NaN as a divergence.
def test_18_a_nan_likelihood_has_no_weight(sampler):
    def moment(power):
        return integrate.quad(lambda m: m**power * stats.norm.pdf([m, 2 - m**0.5]).prod(), 0, 12)[0]

    model = models.square_root()
    reward = model["mu"] + 0 * model["arm"]
    bandit = pb.Bandit(model, ONE_ARM, {"y": [2.0]}, reward=reward, sampler=sampler, random_seed=1)
    values = draws(bandit, "mu", many(sampler, 1500))
    mean = moment(1) / moment(0)
    assert values.min() >= 0
    assert_moments(values, mean, np.sqrt(moment(2) / moment(0) - mean**2))


def test_18_an_impossible_row_is_named_and_not_kept(sampler):
    bandit, twin = (arms_bandit(sampler, counts(A=(1, 1))) for _ in range(2))
    with pytest.raises(pb.DataError, match=r"Row 2, \{'arm': 'B', 'sold': 5\}, is impossible"):
        bandit.observe({"arm": ["A", "A", "B", "C"], "sold": [0, 1, 5, 0]})
    assert_twins(bandit, twin)


def test_19_the_very_next_draw_has_moved(sampler):
    def next_draw(seed):
        history = {"y": np.zeros(20)}
        bandit = pb.Bandit(
            models.normal_mean(10), ONE_ARM, history, sampler=sampler, random_seed=seed
        )
        bandit.ask()
        bandit.observe({"y": np.full(200, 5.0)})
        return bandit.ask().theta["mu"]

    count = 200 if isinstance(sampler, pb.NUTS) else several(sampler, 40)
    assert_moments([next_draw(seed) for seed in range(count)], 1000 / 220.01, 220.01**-0.5)


def test_20_equal_rows_all_count(sampler):
    bandit = arms_bandit(sampler, counts(A=(1, 0), B=(10, 0), C=(100, 0)))
    posterior = stats.beta([2, 11, 101], 1)
    # Through the CDF, since a few draws of a skewed variable have no Normal mean.
    scores = stats.norm.ppf(posterior.cdf(draws(bandit, "p", many(sampler))))
    assert_moments(scores, 0, 1)


def test_21_an_untidy_frame_gives_the_clean_result(sampler):
    clean = pd.DataFrame({"arm": ["C", "A", "C"], "sold": [1, 0, 1]})
    untidy = clean.assign(note="x")[["note", "sold", "arm"]].set_axis([5, 2, 5])
    untidy = untidy.astype({"sold": bool, "arm": pd.CategoricalDtype(["C", "A"])})
    first, second = (
        pb.thompson_step(models.beta_arms(), ARMS, frame, sampler=sampler, random_seed=1)
        for frame in (clean, untidy)
    )
    assert first.value == second.value


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.rename(columns={"price": "Prise"}), "'price'.*match is 'Prise'"),
        (lambda frame: frame.assign(price=["1,5", "2"]), "'price' has '1,5' in row 0"),
        (lambda frame: frame.assign(y=[0.1, None]), "Row 1 of the history"),
    ],
)
def test_22_a_damaged_frame_is_named(sampler, change, message):
    frame = pd.DataFrame({"arm": [0, 1], "segment": [0, 0], "price": [1.5, 2], "y": [0.1, 0.2]})
    with pytest.raises(pb.DataError, match=message):
        pb.Bandit(models.contextual(), ONE_ARM, change(frame), sampler=sampler)


def test_23_the_observed_variables_name_is_not_a_column(sampler):
    with pytest.raises(pb.DataError, match="use 'sold'"):
        arms_bandit(sampler, {"arm": [0], "purchase": [1]})


def test_24_a_reward_for_each_arm_is_not_one_for_each_row(sampler):
    with pytest.raises(pb.ModelError, match="one value a row"):
        pb.Bandit(models.beta_arms(), ARMS, reward="p", sampler=sampler)


def test_25_one_seed_still_explores(sampler):
    def slope(end=50, price=1.0):
        history = [{"arm": 0, **CONTEXT, "y": y} for y in np.sin(np.arange(end - 50, end)) / 1e6]
        context = CONTEXT | {"price": [price]}
        options = {"context": context, "sampler": sampler, "random_seed": 42}
        return pb.thompson_step(models.contextual(), ONE_ARM, history, **options).theta["slope"][0]

    count = several(sampler, 12)
    assert slope() == slope()
    # The posteriors are all but equal, so only the seed can spread the draws.
    by_rows = [slope(end=end) for end in range(50, 50 + count)]
    by_context = [slope(price=price) for price in range(count)]
    for slopes in (by_rows, by_context):
        assert_moments(slopes, 0, np.sqrt(51 / 101))
        assert np.ptp(slopes) > 0.05  # A few equal draws would pass for their moments.


def test_26_nothing_compiles_after_the_first_round(sampler):
    from numba.core import event

    bandit = arms_bandit(sampler)
    bandit.tell(bandit.ask(), 1)
    with event.install_recorder("numba:compile") as compiles:
        for number in range(several(sampler, 1000)):
            bandit.tell(bandit.ask(), number % 2)
    assert isinstance(sampler, pb.Refit) or not compiles.buffer
    assert len(bandit._state.posterior.rows.table) <= 6
