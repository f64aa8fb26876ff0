import numpy as np
import pymc as pm
import pytest
from scipy import stats

from pmbandit.errors import ModelError
from pmbandit.priors import horseshoe

DRAWS = 4000


def centred_draws(global_scale, slab_scale, slab_df):
    """Pairs of coefficients from the centred definition, by SciPy."""
    rng = np.random.default_rng(0)
    tau = stats.halfcauchy(scale=global_scale).rvs((DRAWS, 1), rng)
    local = stats.halfcauchy().rvs((DRAWS, 2), rng)
    slab = stats.invgamma(slab_df / 2, scale=slab_df * slab_scale**2 / 2).rvs((DRAWS, 1), rng)
    return rng.normal(0, tau * np.sqrt(slab * local**2 / (slab + tau**2 * local**2)))


@pytest.mark.usefixtures("evaluate")
def test_draws_match_the_centred_definition():
    with pm.Model():
        beta = horseshoe("beta", global_scale=0.6, slab_scale=0.5, slab_df=6, shape=2)
    draws = pm.draw(beta, DRAWS, random_seed=1, mode="FAST_COMPILE")

    def p_value(other):
        # The ratio of two coefficients is sensitive to which scales they share.
        views = [lambda b: np.abs(b[:, 0]), lambda b: np.abs(b[:, 0] / b[:, 1])]
        return min(stats.ks_2samp(view(draws), view(other)).pvalue for view in views)

    assert p_value(centred_draws(0.6, 0.5, 6)) > 0.005
    # Planted bugs: each scale taken for a variance, and no slab.
    for wrong in [(0.36, 0.5, 6), (0.6, 0.25, 6), (0.6, 1e6, 6)]:
        assert p_value(centred_draws(*wrong)) < 0.005


def test_dims_and_a_variable_scale(evaluate):
    with pm.Model(coords={"feature": ["a", "b"]}) as model:
        beta = horseshoe("beta", global_scale=0.1 * pm.HalfNormal("sigma"), dims="feature")
    assert tuple(model.named_vars_to_dims["beta"]) == ("feature",)
    f = evaluate(model, beta, "sigma", "beta_raw", "beta_local", "beta_global", "beta_slab")
    # A small local scale gives the plain horseshoe, and a large one the slab.
    np.testing.assert_allclose(f(3.0, np.ones(2), np.array([1e-6, 1e9]), 1.0, 1.0), [3e-7, 2])


@pytest.mark.parametrize(
    "bad", [{"global_scale": 0}, {"slab_scale": "wide"}, {"slab_df": -1}, {"shape": None}]
)
def test_bad_arguments_leave_the_model_unchanged(bad):
    with pm.Model() as model, pytest.raises(ModelError, match=next(iter(bad))):
        horseshoe("beta", **{"global_scale": 1, "shape": 3, **bad})
    assert not model.named_vars
