"""A maximum near 0 is found, however far the bounds reach."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pmbandit as pb


@cache
def peaked():
    """The reward is greatest where log10(|x|) is `power`, and z is 0.5."""
    with pm.Model() as model:
        x, z, power, y = (pm.Data(name, np.zeros(0)) for name in ("x", "z", "power", "y"))
        loss = (pt.log10(abs(x) + 1e-300) - power) ** 2 + (z - 0.5) ** 2
        pm.Normal("obs", pm.Normal("a") - loss, 1, observed=y)
    return model


@pytest.mark.parametrize(
    "z", [None, (0, 1), range(3)], ids=["alone", "with an interval", "with a range"]
)
@pytest.mark.parametrize(
    ("bounds", "power"),
    [((1e-12, 0.1), -10), ((0, 0.1), -10), ((1, 1e12), 1), ((-1e9, -1e-3), 0), ((-1e9, 1e9), 0.5)],
)
def test_97_a_box_may_span_many_orders_of_magnitude(bounds, power, z):
    box, context = pb.Box(x=bounds, **({"z": z} if z else {})), {} if z else {"z": 0.0}
    decision = pb.Bandit(peaked(), box, random_seed=1).ask(context | {"power": power})
    assert abs(decision.action["x"]) == pytest.approx(10.0**power, rel=1e-3, abs=0)
