import numpy as np
import pymc as pm
import pytest

import pmbandit as pb
from pmbandit.samplers import nuts
from pmbandit.samplers.modes.search import search
from pmbandit.samplers.settings import SEARCH

X = np.array([-0.05] * 8 + [1.05] * 5)
Y = np.array([-1.8, -2.0, -1.8, -1.9, -2.0, -1.8, -2.2, -1.6, -0.8, 0.2, -0.4, -0.6, -0.4])
SEEDS = 8


class Searched(Exception):
    pass


def slopes_found(monkeypatch, other_levels):
    """Return, for each seed, the slopes of the peaks that the search finds with the switch on."""
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros(0)), pm.Data("y", np.zeros(0))
        a = pm.TruncatedNormal("a", 0, 1.5, lower=-1.5)
        slope = pm.Bernoulli("on", 0.1) * pm.StudentT("b", 3, sigma=0.08)
        if other_levels:
            a += 1e-3 * pm.Bernoulli("others", 0.1, shape=other_levels).sum()
        pm.VonMises("angle", pm.Deterministic("f", a + slope * x), 6.1, observed=y)

    def stopped(*arguments):
        _, slopes, is_on, *_ = search(*arguments).peaks.positions.T
        found.append(slopes[is_on == 1])
        raise Searched

    found = []
    monkeypatch.setattr(nuts, "search", stopped)
    for seed in range(SEEDS):
        with pytest.raises(Searched):
            pb.Bandit(
                model,
                {"x": [0, 1]},
                {"x": X, "y": Y},
                reward="f",
                sampler="refit",
                random_seed=seed,
            )
    return found


@pytest.mark.slow
@pytest.mark.parametrize(("other_levels", "is_planted"), [(0, False), (3, False), (3, True)])
def test_the_search_finds_the_minor_modes_behind_a_switch(
    monkeypatch, override, other_levels, is_planted
):
    """An angle repeats, and so the slope has modes. A chain lingers in any that is not mapped."""
    if is_planted:
        override(SEARCH, counted_level_sets=0)
    modes = (Y[-5:].mean() - Y[:8].mean() + 2 * np.pi * np.array([-1, 0, 1, 2])) / np.ptp(X)
    has_all = [
        (np.abs(slopes[:, None] - modes) < 1).any(axis=0).all()
        for slopes in slopes_found(monkeypatch, other_levels)
    ]
    # The faintest mode is harder to reach among sixteen sets of levels than among two.
    assert (sum(has_all) >= (SEEDS / 2 if other_levels else SEEDS - 1)) != is_planted, has_all
