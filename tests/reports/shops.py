"""Two offers in two segments, each of which prefers another."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm

import pmbandit as pb

OFFERS, SOLD, UNSOLD = (
    ["control", "coupon"],
    np.array([[20, 40], [45, 30]]),
    np.array([[80, 60], [55, 70]]),
)
CUSTOMERS = pd.DataFrame({"segment": ["new"] * 3 + ["loyal"], "region": ["N", "N", "S", "S"]})


@cache
def segmented():
    with pm.Model(coords={"offers": OFFERS, "segments": ["new", "loyal"]}) as model:
        offer, segment, sold = (pm.Data(n, np.zeros(0, int)) for n in ("offer", "segment", "sold"))
        rate = pm.Beta("p", 1, 1, dims=("offers", "segments"))[offer, segment]
        pm.Bernoulli("purchase", pm.Deterministic("rate", rate), observed=sold)
    return model


def shop(**options):
    cells = [(o, s, y) for (o, s), n in np.ndenumerate(SOLD) for y in [1] * n + [0] * UNSOLD[o, s]]
    history = dict(zip(("offer", "segment", "sold"), np.transpose(cells), strict=True))
    return pb.Bandit(segmented(), {"offer": OFFERS}, history, random_seed=1, **options)
