import numpy as np
import pytest
import xarray as xr
from scipy import stats

import pmbandit as pb

TOTALS = np.array([[1.0, 2.0, 6.0, 3.0], [2.0, 4.0, 7.0, np.nan]])
RESULT = xr.Dataset(
    {
        "regret": (("policy", "trial", "round"), np.stack([TOTALS / 4, 3 * TOTALS / 4], axis=-1)),
        "seconds": (("policy", "trial"), [[9, 0.002, 0.002, 0.002], [0.001] * 3 + [np.nan]]),
        "doubtful_draws": (("policy", "trial"), [[0, 1, 2, 0], [0] * 4]),
    },
    {"policy": ["a", "b"], "trial": [10, 11, 12, 13], "round": [0, 1]},
)


def test_the_summary_matches_scipy():
    table = pb.summarize(RESULT)
    np.testing.assert_allclose(table["regret"], [3, 13 / 3])
    np.testing.assert_allclose(table["se"], stats.sem(TOTALS, axis=1, nan_policy="omit"))
    paired = stats.ttest_rel(TOTALS[1, :3], TOTALS[0, :3]).statistic
    assert table.loc["b", "difference"] / table.loc["b", "difference_se"] == pytest.approx(paired)
    others = ["worst", "worst_trial", "ms_per_decision", "doubtful_draws", "trials", "failed"]
    assert table[others].to_numpy().tolist() == [[6, 12, 2, 3, 4, 0], [7, 12, 1, 0, 3, 1]]


def test_selections_and_baselines():
    assert pb.summarize(RESULT, baseline="b").loc["a", "difference"] == pytest.approx(-4 / 3)
    assert pb.summarize(RESULT.sel(policy="a", round=[0])).loc["a", "regret"] == 0.75
    assert pb.summarize(RESULT.sel(trial=13))["worst_trial"].isna().tolist() == [False, True]
    with pytest.raises(pb.DataError, match="not one of"):
        pb.summarize(RESULT, baseline="c")
    with pytest.raises(pb.DataError, match="Dataset"):
        pb.summarize(RESULT["regret"])
