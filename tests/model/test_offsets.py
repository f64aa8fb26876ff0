"""Which scales are taken to multiply which offsets."""

import numpy as np
import pymc as pm
import pytest

from pmbandit.model.graphs.offsets import scales_of_offsets

FORMS = {
    "indexed after": (lambda v, arm: (v["s"] * v["z"])[arm], {"z": ["s"]}),
    "indexed before": (lambda v, arm: 2 * v["z"][arm] * v["s"], {"z": ["s"]}),
    "horseshoe": (lambda v, arm: (v["z"] * v["s"] * v["each"])[arm], {"z": ["s", "each"]}),
    "zero sum": (lambda v, arm: v["s"] * v["sums"][arm], {"sums": ["s"]}),
    "a sum": (lambda v, arm: v["s"] + v["z"][arm], {}),
    "two offsets": (lambda v, arm: (v["z"] * v["sums"] * v["s"])[arm], {}),
}


@pytest.mark.parametrize(("mean", "expected"), FORMS.values(), ids=FORMS)
def test_a_product_is_read_through_indexing(mean, expected):
    with pm.Model() as model:
        pm.HalfNormal("s"), pm.HalfCauchy("each", 1, shape=3)
        pm.Normal("z", shape=3), pm.ZeroSumNormal("sums", shape=3)
        pm.Normal("seen", mean(model, pm.Data("arm", [0, 1])), observed=np.zeros(2))
    found = scales_of_offsets(model, model.free_RVs)
    assert {z.name: [s.name for s in scales] for z, scales in found.items()} == expected
