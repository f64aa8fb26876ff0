"""Models whose rows are not independent given θ as written, and which run with no edit."""

import pymc as pm

REWRITTEN = {}


def example(build):
    REWRITTEN[build.__name__] = build
    return build


@example
def marginal_process(data):
    with pm.Model() as model:
        kernel = pm.HalfCauchy("eta", 5) ** 2 * pm.gp.cov.Matern52(1, pm.Gamma("ell", 2, 1))
        process, x = pm.gp.Marginal(cov_func=kernel), data[["x"]].values
        process.marginal_likelihood("obs", X=x, y=data["y"].values, sigma=pm.HalfCauchy("sigma", 5))
    return model


@example
def sum_of_marginal_processes(data):
    with pm.Model() as model:
        wave = pm.gp.cov.Periodic(2, period=3, ls=pm.Gamma("ell", 2, 1), active_dims=[0])
        slope = pm.gp.mean.Linear(pm.Normal("b", shape=2), pm.Normal("a"))
        process = pm.gp.Marginal(cov_func=wave) + pm.gp.Marginal(
            mean_func=slope, cov_func=pm.gp.cov.RatQuad(2, alpha=2, ls=[1, 2])
        )
        process.marginal_likelihood("obs", X=data[["x", "z"]].values, y=data["y"], sigma=0.7)
    return model


@example
def latent_process_with_heavy_tails(data):
    with pm.Model() as model:
        kernel = pm.HalfNormal("eta", 2) ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("ell", 2, 1))
        f = pm.gp.Latent(cov_func=kernel).prior("f", X=data["x"].values[:, None])
        pm.StudentT("obs", nu=4, mu=f, sigma=pm.HalfNormal("sigma"), observed=data["y"])
    return model


@example
def latent_process_with_dims(data):
    with pm.Model(coords={"person": data.index}) as model:
        x = pm.Data("inputs", data[["x", "z"]].values)
        kernel = pm.gp.cov.ExpQuad(2, ls=pm.Gamma("ell", 2, 1, shape=2)) + pm.gp.cov.WhiteNoise(
            1e-4
        )
        f = pm.gp.Latent(cov_func=kernel).prior("f", X=x, dims="person")
        p = pm.Deterministic("p", pm.math.invlogit(f), dims="person")
        pm.Bernoulli("obs", p, observed=data["bought"], dims="person")
    return model
