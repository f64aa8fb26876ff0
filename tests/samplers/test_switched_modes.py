import numpy as np
import pymc as pm
import pytest

import pmbandit as pb


@pytest.mark.slow
def test_minor_modes_behind_a_switch_do_not_hold_the_chain():
    """An angle repeats, so the slope has far modes, which together hold about 1% of the mass."""
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros(0)), pm.Data("y", np.zeros(0))
        a = pm.TruncatedNormal("a", 0, 1.5, lower=-1.5)
        slope = pm.Bernoulli("on", 0.1) * pm.StudentT("b", 3, sigma=0.08)
        pm.VonMises("angle", pm.Deterministic("f", a + slope * x), 6.1, observed=y)
    history = {
        "x": [-0.05] * 8 + [1.05] * 5,
        "y": [-1.8, -2.0, -1.8, -1.9, -2.0, -1.8, -2.2, -1.6, -0.8, 0.2, -0.4, -0.6, -0.4],
    }
    for seed in range(4):
        bandit = pb.Bandit(model, {"x": [0.0, 1.0]}, history, reward="f", random_seed=seed)
        is_far = np.array([abs(bandit.ask().theta["b"] - 1) > 2 for _ in range(1500)])
        assert is_far.any()
        assert np.convolve(is_far, np.ones(5)).max() < 5
