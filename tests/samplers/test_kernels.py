"""Each kind of move leaves exact draws exact, however badly it is tuned."""

from dataclasses import replace
from functools import cache

import numba
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.rows.compression import GrowingRows
from pmbandit.samplers.geometry import metric
from pmbandit.samplers.kernels.streams import fill_normal, student_stretch
from pmbandit.samplers.modes.regions import Region
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.nuts import prior_moves
from pmbandit.samplers.target import Target
from tests import models
from tests.samplers import hard
from tests.statistics import FALSE_ALARM, assert_moments, lag_one

COUNT = 30_000
SKEWED = np.array([[1.0, 0.5, 0], [0, 2, 0], [0.3, 0, 1]])


def moves_of(model, roots, centres=None, **changes):
    moves = prior_moves(pb.NUTS(), compile_model(model), np.random.default_rng(0))
    centres = np.zeros((len(roots), len(moves.prior_range.centre))) if centres is None else centres
    regions = [
        Region(centre, root, 0.0, centre[None]) for centre, root in zip(centres, roots, strict=True)
    ]
    return replace(moves, regions=regions, **{"jumps_from_prior": False, **changes})


def moved(moves, starts, transitions=1, table=None):
    target = Target(moves.model, moves.model.no_rows if table is None else table)
    ends = moves.run(target, starts, 1, np.random.default_rng(1), transitions).trace[:, 0]
    np.testing.assert_allclose(ends.log_densities, target.log_densities(ends.positions), atol=1e-8)
    return ends.positions


def logistic_draws():
    return np.random.default_rng(0).logistic(size=(COUNT, 3))


def assert_logistic(ends):
    assert_moments(stats.norm.ppf(stats.logistic.cdf(ends)), 0, 1)


@cache
def funnel(*, is_seen):
    """Neal's funnel. Written as a Potential, nothing shows that it is a hierarchy."""
    with pm.Model() as model:
        scale = pm.math.exp(pm.Normal("log_scale", 0, 1.5))
        group = pm.Normal("group", 1, scale, shape=2) if is_seen else pm.Flat("group", shape=2)
        if not is_seen:
            pm.Potential("prior", pm.logp(pm.Normal.dist(1, scale), group).sum())
        pm.Normal("reward", group[hard.column("arm", int)], 1, observed=hard.column("y"))
    return model


def funnel_draws():
    noise = np.random.default_rng(0).normal(size=(COUNT, 3))
    return np.column_stack([1.5 * noise[:, 0], 1 + np.exp(1.5 * noise[:, :1]) * noise[:, 1:]])


def assert_funnel(ends):
    assert_moments(
        np.column_stack([ends[:, 0] / 1.5, (ends[:, 1:] - 1) / np.exp(ends[:, :1])]), 0, 1
    )


def test_the_kernels_random_numbers():
    draws, stream = np.empty(100_001), np.ones(1, np.uint64)
    numba.njit(lambda stream, out: fill_normal(stream, out))(stream, draws)
    stretch = numba.njit(lambda stream, freedom: student_stretch(stream, freedom))
    assert stats.kstest(draws, "norm").pvalue > FALSE_ALARM
    assert abs(lag_one(draws**2)) < 0.012
    for freedom in (1, 4, 5):
        stretched = [draw * stretch(stream, freedom) for draw in draws[:20_000]]
        assert stats.kstest(stretched, stats.t(freedom).cdf).pvalue > FALSE_ALARM


@pytest.mark.parametrize(
    ("step", "depth", "root"),
    [
        (0.15, 10, SKEWED),
        (1.5, 10, metric.low_rank(np.ones(3), np.array([[0.6, 0.8, 0]]), np.array([2.0]))),
        (0.4, 2, SKEWED),
        (5.0, 3, SKEWED),
    ],
)
def test_trajectories(step, depth, root):
    """Large steps make the weights and the halving matter, and small ones the rules that stop."""
    starts = logistic_draws()
    ends = moved(
        moves_of(models.beta_arms(), [root], step_size=step, max_treedepth=depth), starts, 3
    )
    assert np.mean(ends != starts) > 0.7
    assert_logistic(ends)


def test_halved_steps_reach_a_neck_that_whole_ones_cannot_move_in():
    starts, moves = funnel_draws(), moves_of(funnel(is_seen=False), [np.eye(3)], step_size=0.7)
    table = GrowingRows.empty(moves.model.schema).table  # With the potential.
    in_neck, shares = starts[:, 0] < -3, []
    for halvings in (8, 0):
        ends = moved(replace(moves, most_halvings=halvings), starts, 5, table)
        assert_funnel(ends)
        shares.append(np.mean(ends[in_neck, 0] != starts[in_neck, 0]))
    assert shares[0] > 0.8 > 0.1 > shares[1]


def test_slices_that_carry_a_group():
    starts = funnel_draws()
    ends = moved(
        moves_of(funnel(is_seen=True), [np.eye(3)], step_size=1e-6, max_treedepth=1), starts
    )
    assert abs(np.corrcoef(starts[:, 0], ends[:, 0])[0, 1]) < 0.3
    assert_funnel(ends)


def test_slices_that_keep_a_scale_times_its_offsets():
    with pm.Model() as model:
        effects = pm.LogNormal("scale") * pm.Normal("offset", shape=2)[hard.column("arm", int)]
        pm.Normal("reward", effects, 1, observed=hard.column("y"))
    starts = np.random.default_rng(0).normal(size=(COUNT, 3))
    ends = moved(moves_of(model, [np.eye(3)], step_size=1e-9, max_treedepth=1), starts)
    products = [np.exp(each[:, :1]) * each[:, 1:] for each in (starts, ends)]
    np.testing.assert_allclose(*products, atol=1e-5)
    assert np.corrcoef(starts[:, 0], ends[:, 0])[0, 1] < 0.9
    assert_moments(ends, 0, 1)


def test_a_group_moves_within_a_neck_that_the_metric_is_far_too_wide_for():
    starts = funnel_draws()
    ends = moved(
        moves_of(funnel(is_seen=True), [np.eye(3)], step_size=1e-6, max_treedepth=3), starts
    )
    before, after = ((group[:, 1] - 1) / np.exp(group[:, 0]) for group in (starts, ends))
    in_neck = ends[:, 0] < -3
    assert np.corrcoef(before[in_neck], after[in_neck])[0, 1] < 0.5
    assert_funnel(ends)


def test_slices_on_a_wrong_scale():
    starts, changes = logistic_draws(), {"step_size": 1e-6, "max_treedepth": 1, "uses_slices": True}
    ends = moved(
        moves_of(models.beta_arms(), [np.diag([0.01, 1, 100])], np.ones((1, 3)), **changes), starts
    )
    assert np.abs(ends - starts).mean(axis=0).min() > 0.5
    assert_logistic(ends)


def test_shifts_by_arbitrary_differences():
    starts, changes = logistic_draws(), {"step_size": 1e-6, "max_treedepth": 1}
    ends = moved(moves_of(models.beta_arms(), [np.eye(3)], differences=SKEWED, **changes), starts)
    assert np.abs(ends - starts).mean(axis=0).min() > 0.5
    assert_logistic(ends)


def among_regions():
    centres = np.array([[-1.0, 0, 0], [2, 1, 0], [0, 0, 0]])
    moves = moves_of(
        models.beta_arms(), [SKEWED, 0.3 * np.eye(3), SKEWED.T * 2], centres, step_size=0.8
    )
    return moved(moves, logistic_draws(), 3)


def test_jumps_among_regions_with_a_metric_each(monkeypatch):
    assert_logistic(among_regions())
    mixture = Moves._mixture

    def misweighted(moves):
        wrong = mixture(moves)
        wrong.components["log_peak"][1] += 2
        return wrong

    monkeypatch.setattr(Moves, "_mixture", misweighted)
    with pytest.raises(AssertionError):
        assert_logistic(among_regions())


@pytest.mark.slow
def test_moves_of_discrete_values():
    with pm.Model() as model:
        on, count = pm.Bernoulli("on", 0.3), pm.Poisson("count", 30)
        w = pm.Normal("w", count / 10, pm.math.switch(on, 2, 0.1))
        pm.Normal("reward", w * hard.column("x"), 1, observed=hard.column("y"))
    rng = np.random.default_rng(0)
    on, count = rng.random(COUNT) < 0.3, rng.poisson(30, COUNT)
    starts = np.column_stack([rng.normal(count / 10, np.where(on, 2, 0.1)), on, count])
    moves = moves_of(model, [np.eye(1), np.eye(1) / 5], np.array([[3.0, 1, 30], [2, 0, 25]]))
    prior_range = moves.prior_range._replace(
        levels=np.array([[0.0, 25], [1, 40]]), switched=np.zeros(2)
    )
    w, on, count = moved(replace(moves, prior_range=prior_range), starts, 2).T
    assert np.mean(count != starts[:, 2]) > 0.7
    found = np.column_stack([(w - count / 10) / np.where(on, 2, 0.1), on, count])
    assert_moments(found, [0, 0.3, 30], np.sqrt([1, 0.21, 30]))
