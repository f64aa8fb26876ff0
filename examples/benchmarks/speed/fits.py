"""Five ordinary models that have no closed form, each beside nutpie on the same rows."""

from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scale import write_report
from scipy.special import expit
from timing import seconds

import pmbandit as pb


class Fit(NamedTuple):
    model: Any
    """It holds its rows, as a finished model does."""
    actions: Any
    context: dict | None = None
    original: pm.Model | None = None
    """What nutpie is given, if that is not `model`."""


def pooled_arms(rng):
    arm = rng.integers(8, size=2000)
    sold = rng.binomial(1, expit(rng.normal(-2, 0.3, 8))[arm])
    with pm.Model() as model:
        logits = pm.Normal("centre", -2, 1) + pm.HalfNormal("spread") * pm.Normal("z", shape=8)
        pm.Bernoulli("sale", logit_p=logits[pm.Data("arm", arm)], observed=pm.Data("sold", sold))
    return Fit(model, {"arm": range(8)})


def _from_bambi(formula, table, actions, context, **options):
    import bambi

    fitted = bambi.Model(formula, table, **options)
    fitted.build()
    return Fit(fitted, actions, context, fitted.backend.model)


def varying_slopes(rng):
    subject, days = np.divmod(np.arange(180), 10)
    mean = rng.normal(250, 25, 18)[subject] + rng.normal(10, 6, 18)[subject] * days
    table = pd.DataFrame({"Days": days * 1.0, "Subject": [f"s{n}" for n in subject]})
    table["Reaction"] = rng.normal(mean, 25)
    actions = {"Days": np.arange(10.0)}
    return _from_bambi("Reaction ~ Days + (Days | Subject)", table, actions, {"Subject": "s0"})


def grouped_counts(rng):
    table, log_mean = pd.DataFrame({"price": rng.choice([1.0, 1.5, 2.0, 2.5], 600)}), 3.0
    for name, count in {"shop": 10, "region": 4, "weekday": 7}.items():
        codes = rng.integers(count, size=len(table))
        table[name] = [f"{name} {code}" for code in codes]
        log_mean += rng.normal(0, 0.3, count)[codes]
    table["units"] = rng.negative_binomial(5, 5 / (5 + np.exp(log_mean - 0.5 * table["price"])))
    formula = "units ~ price + (1 | shop) + (1 | region) + (1 | weekday)"
    context = {name: f"{name} 0" for name in ("shop", "region", "weekday")}
    actions = {"price": [1.0, 1.5, 2.0, 2.5]}
    return _from_bambi(formula, table, actions, context, family="negativebinomial")


def long_logistic(rng):
    x = rng.normal(size=(5000, 10))
    clicked = rng.binomial(1, expit(x @ rng.normal(0, 0.3, 10)))
    with pm.Model() as model:
        logits = pm.Data("x", x) @ pm.Normal("theta", shape=10)
        pm.Bernoulli("click", logit_p=logits, observed=pm.Data("clicked", clicked))
    return Fit(model, {"x": x[:20]})


def demand(rng):
    product, price = np.arange(2000) % 200, rng.uniform(1, 3, 2000)
    levels, slopes = rng.normal(3, 0.5, 200), rng.normal(-1.5, 0.3, 200)
    log_mean = levels[product] + slopes[product] * np.log(price)
    with pm.Model() as model:

        def by_product(name, centre):
            spread, z = pm.HalfNormal(f"{name}_sd", 0.5), pm.Normal(f"{name}_z", shape=200)
            return (pm.Normal(name, centre, 1) + spread * z)[products]

        products, prices = pm.Data("product", product), pm.Data("price", price)
        rate = pm.math.exp(by_product("level", 3) + by_product("slope", -1) * pm.math.log(prices))
        pm.Poisson("sales", rate, observed=pm.Data("units", rng.poisson(np.exp(log_mean))))
    return Fit(model, {"price": np.linspace(1, 3, 9)}, {"product": 0})


def against_nutpie(build, size, rng):
    """A default fit is 4 chains of 1,000 draws, here on one core. Neither side's compile counts."""
    import nutpie

    fit, name = build(rng), build.__name__.replace("_", " ")
    compiled = nutpie.compile_pymc_model(fit.original or fit.model)
    free = [variable.name for variable in (fit.original or fit.model).free_RVs]
    write_report(pb.Bandit(fit.model, fit.actions, "model"), fit.context)
    began = perf_counter()
    seed = int(rng.integers(2**31))
    trace = nutpie.sample(compiled, chains=4, cores=1, seed=seed, progress_bar=False)
    whole = perf_counter() - began
    sizes = az.ess(trace, var_names=free)
    effective = min(4000, *(float(sizes[variable].min()) for variable in free))

    bandit = pb.Bandit(fit.model, fit.actions, "model", random_seed=rng)
    bandit.ask(fit.context)
    asks = seconds(partial(bandit.ask, fit.context), size.rounds(50))
    yield f"ask, {name} / nutpie's effective draw", asks, [whole / effective]
    summary = seconds(partial(bandit.summary, fit.context))
    yield f"summary, {name} / nutpie's fit", summary, [whole]
    bandit = pb.Bandit(fit.model, fit.actions, "model", random_seed=rng)
    report = seconds(partial(write_report, bandit, fit.context))
    yield f"report, {name} / nutpie's fit", report, [whole]


MODELS = pooled_arms, varying_slopes, grouped_counts, long_logistic, demand
