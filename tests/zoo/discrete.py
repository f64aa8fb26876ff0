"""Models with discrete parameters."""

import numpy as np
import pymc as pm

from tests.zoo.problem import Problem
from tests.zoo.regressions import features


def spike_and_slab():
    """`pm.sample` pairs NUTS with Gibbs steps for the indicators."""
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 4)))
        y = pm.Data("y", np.zeros(0))
        included = pm.Bernoulli("included", 0.4, shape=4)
        slab = pm.Normal("slab", 0, 1, shape=4)
        pm.Normal("response", x @ (included * slab), 1, observed=y)
    return Problem(
        model=model,
        actions={"x": features(20, 4, seed=8)},
        truth={"included": np.array([1, 0, 0, 1]), "slab": np.array([0.9, 0.3, -0.5, -0.4])},
    )


def noiseless():
    """Russo and Van Roy's Example 9: one action pays 1 and the others pay 0."""
    with pm.Model() as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int))
        y = pm.Data("y", np.zeros(0, dtype=int))
        winner = pm.DiscreteUniform("winner", 0, 9)
        pays = pm.Deterministic("pays", pm.math.eq(arm, winner).astype("float64"))
        pm.Bernoulli("paid", pays, observed=y)
    return Problem(
        model=model,
        actions={"arm": np.arange(10)},
        reward="pays",
        truth={"winner": 6},
        reference="enumerate",
    )
