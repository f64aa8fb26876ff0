"""Six posteriors from posteriordb as bandit models, with their reference moments and tails.

Each builder is cached, and skips the calling test if the data is absent. Every model's reward is
the Deterministic "f".
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest

FOLDER = Path(__file__).parents[2] / "shared/data/posteriordb"
REFERENCE_DRAWS = 10_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Posterior:
    """A model, its data and its known posterior.

    Attributes
    ----------
    actions
        Every column that the reward reads.
    rows
        The data under the model's column names, with indices from 0.
    first_rows
        How many leading rows give a proper posterior with finite variance.
    reference
        The mean, the sd and the 5% and 95% points of each reported parameter.
    report
        The reported parameters, in order, from one draw of the free variables.
    """

    model: pm.Model
    actions: Mapping[str, Any]
    rows: pd.DataFrame
    first_rows: int = 0
    reference: pd.DataFrame
    report: Callable[[Mapping], np.ndarray]

    @property
    def proper(self) -> bool:
        """Whether the prior is proper."""
        return self.first_rows == 0


def read(name):
    if not FOLDER.is_dir():
        pytest.skip(f"{FOLDER} is absent")
    reference = pd.read_csv(FOLDER / name / "reference.csv", index_col="parameter")
    return pd.read_csv(FOLDER / name / "data.csv"), reference[["mean", "sd", "q05", "q95"]]


def in_order(*names):
    return lambda theta: np.hstack([theta[name] for name in names])


def earnings_log_interaction():
    data, reference = read("earnings_log_interaction")
    with pm.Model() as model:
        height = pm.Data("height", np.zeros(0))
        male = pm.Data("male", np.zeros(0))
        log_earn = pm.Data("log_earn", np.zeros(0))
        beta = pm.Flat("beta", shape=4)
        sigma = pm.HalfFlat("sigma")
        mean = beta[0] + beta[1] * height + beta[2] * male + beta[3] * height * male
        pm.Normal("earnings", pm.Deterministic("f", mean), sigma, observed=log_earn)
    return Posterior(
        model=model,
        actions={"height": np.array([62.0, 72, 62, 72]), "male": np.array([0.0, 0, 1, 1])},
        rows=data[["height", "male"]].astype(float).assign(log_earn=np.log(data["earn"])),
        # The design has full rank from row 8, and beta is Student-t with n - 5 degrees of freedom.
        first_rows=8,
        reference=reference,
        report=in_order("beta", "sigma"),
    )


def eight_schools():
    data, reference = read("eight_schools")
    with pm.Model() as model:
        school = pm.Data("school", np.zeros(0, dtype=int))
        sigma = pm.Data("sigma", np.zeros(0))
        y = pm.Data("y", np.zeros(0))
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfCauchy("tau", 5)
        offset = pm.Normal("offset", shape=8)
        f = pm.Deterministic("f", mu + tau * offset[school])
        pm.Normal("estimate", f, sigma, observed=y)

    def report(theta):
        return np.hstack([theta["mu"] + theta["tau"] * theta["offset"], theta["mu"], theta["tau"]])

    return Posterior(
        model=model,
        actions={"school": np.arange(8)},
        rows=data[["y", "sigma"]].astype(float).assign(school=data["school"] - 1),
        reference=reference,
        report=report,
    )


def gp_pois_regr():
    data, reference = read("gp_pois_regr")
    squared_distance = np.subtract.outer(*[data["x"].to_numpy(float)] * 2) ** 2
    jitter = 1e-10 * np.eye(len(data))
    with pm.Model() as model:
        site = pm.Data("site", np.zeros(0, dtype=int))
        k = pm.Data("k", np.zeros(0, dtype=int))
        rho = pm.Gamma("rho", 25, 4)
        alpha = pm.HalfNormal("alpha", 2)
        raw = pm.Normal("raw", shape=len(data))
        covariance = alpha**2 * pt.exp(-squared_distance / (2 * rho**2)) + jitter
        f = pm.Deterministic("f", (pt.linalg.cholesky(covariance) @ raw)[site])
        pm.Poisson("count", pt.exp(f), observed=k)

    def report(theta):
        rho, alpha = theta["rho"], theta["alpha"]
        covariance = alpha**2 * np.exp(-squared_distance / (2 * rho**2)) + jitter
        return np.hstack([rho, alpha, np.linalg.cholesky(covariance) @ theta["raw"]])

    return Posterior(
        model=model,
        actions={"site": np.arange(len(data))},
        rows=data[["k"]].assign(site=data["site"] - 1),
        reference=reference,
        report=report,
    )


def kidiq_interaction():
    data, reference = read("kidiq_interaction")
    with pm.Model() as model:
        school = pm.Data("mom_hs", np.zeros(0))
        iq = pm.Data("mom_iq", np.zeros(0))
        kid_score = pm.Data("kid_score", np.zeros(0))
        beta = pm.Flat("beta", shape=4)
        sigma = pm.HalfCauchy("sigma", 2.5)
        mean = beta[0] + beta[1] * school + beta[2] * iq + beta[3] * school * iq
        pm.Normal("score", pm.Deterministic("f", mean), sigma, observed=kid_score)
    return Posterior(
        model=model,
        actions={"mom_hs": np.array([0.0, 0, 1, 1]), "mom_iq": np.array([85.0, 115, 85, 115])},
        rows=data.astype(float),
        # The second row with mom_hs = 0 gives the design full rank.
        first_rows=15,
        reference=reference,
        report=in_order("beta", "sigma"),
    )


def low_dim_gauss_mix():
    """The data has no covariate, so `arm` picks a component's mean and only the reward reads it."""
    data, reference = read("low_dim_gauss_mix")
    with pm.Model() as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int))
        y = pm.Data("y", np.zeros(0))
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=np.array([-1.0, 1.0]))
        sigma = pm.HalfNormal("sigma", 2, shape=2)
        theta = pm.Beta("theta", 5, 5)
        pm.NormalMixture("value", w=pt.stack([theta, 1 - theta]), mu=mu, sigma=sigma, observed=y)
        pm.Deterministic("f", mu[arm])
    return Posterior(
        model=model,
        actions={"arm": np.arange(2)},
        rows=data.assign(arm=0),
        reference=reference,
        report=in_order("mu", "sigma", "theta"),
    )


def sblri():
    data, reference = read("sblri")
    names = ["x1", "x2", "x3", "x4", "x5"]
    with pm.Model() as model:
        x = pt.stack([pm.Data(name, np.zeros(0)) for name in names], axis=1)
        y = pm.Data("y", np.zeros(0))
        beta = pm.Normal("beta", 0, 10, shape=5)
        sigma = pm.HalfNormal("sigma", 10)
        pm.Normal("response", pm.Deterministic("f", x @ beta), sigma, observed=y)
    return Posterior(
        model=model,
        actions=dict(zip(names, np.eye(5), strict=True)),
        rows=data,
        reference=reference,
        report=in_order("beta", "sigma"),
    )


POSTERIORS: dict[str, Callable[[], Posterior]] = {
    builder.__name__: cache(builder)
    for builder in [
        earnings_log_interaction,
        eight_schools,
        gp_pois_regr,
        kidiq_interaction,
        low_dim_gauss_mix,
        sblri,
    ]
}
