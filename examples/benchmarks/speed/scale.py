"""Large experiments: reports on many arms or contexts, a long list, and a day of many products."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit
from timing import seconds

import pmbandit as pb


def write_report(bandit, context=None):
    with tempfile.TemporaryDirectory() as folder:
        bandit.report(Path(folder, "report.html"), contexts=context and pd.DataFrame([context]))


def many_arms(count, rng):
    """Return a bandit that has made ten decisions for each of its partly pooled arms."""
    with pm.Model() as model:
        arm, sold = pm.Data("arm", np.zeros(0, int)), pm.Data("sold", np.zeros(0, int))
        effects = pm.HalfNormal("spread", 0.5) * pm.Normal("offset", shape=count)
        pm.Bernoulli("sale", logit_p=pm.Normal("centre", -1, 1) + effects[arm], observed=sold)
    bandit, rates = pb.Bandit(model, range(count), random_seed=rng), rng.beta(6, 16, count)
    for _ in range(5):
        decisions = bandit.ask_batch(2 * count, draws=200)
        bandit.tell_batch(decisions, rng.binomial(1, rates[[d.index for d in decisions]]))
    return bandit


def many_contexts(count, rng):
    with pm.Model() as model:
        arm, x = pm.Data("arm", np.zeros(0, int)), pm.Data("x", np.zeros((0, 3)))
        logits = (x * pm.Normal("slopes", shape=(4, 3))[arm]).sum(axis=1)
        pm.Bernoulli("click", logit_p=logits, observed=pm.Data("clicked", np.zeros(0, int)))
    bandit, truth = pb.Bandit(model, {"arm": range(4)}, random_seed=rng), rng.normal(0, 0.3, (4, 3))
    for contexts in rng.normal(size=(5, count // 5, 3)):
        decisions = bandit.ask_batch({"x": contexts}, draws=200)
        chances = expit(np.vecdot(contexts, truth[[d.index for d in decisions]]))
        bandit.tell_batch(decisions, rng.binomial(1, chances))
    return bandit


def reports(size, rng):
    for build, count in (many_arms, 1000), (many_contexts, 20_000):
        write_report(build(count // 10, rng))  # Compiles.
        times = [seconds(partial(write_report, build(n, rng))) for n in (count, count // 10)]
        yield f"report, {count:,} {build.__name__.removeprefix('many_')} / a tenth as many", *times


def long_list(size, rng):
    """Five subject lines in eight segments, with 42 parameters. Single asks run on a twentieth."""
    with pm.Model() as model:
        line, segment, opened = (pm.Data(n, np.zeros(0, int)) for n in ("line", "segment", "y"))
        effects = pm.HalfNormal("spread", 0.5) * pm.Normal("offset", shape=(5, 8))
        logits = pm.Normal("base", -1.5, 1) + effects[line, segment]
        pm.Bernoulli("open", logit_p=logits, observed=opened)
    count = size.rounds(50_000)
    people = pd.DataFrame({"segment": rng.integers(8, size=count)})
    history = people[:5000].assign(line=rng.integers(5, size=len(people[:5000])))
    history["y"] = rng.random(len(history)) < 0.2
    for _ in range(size.repeats):
        batched, single = (pb.Bandit(model, {"line": range(5)}, history) for _ in range(2))
        contexts = iter(people.to_dict("records"))
        batched.ask(next(contexts)), single.ask(next(contexts))
        theirs = 20 * seconds(lambda s=single, c=contexts: s.ask(next(c)), count // 20).sum()
        ours = seconds(partial(batched.ask_batch, people, draws=1000))
        yield f"{count:,} recipients, 1,000 draws, unstored / single asks", ours, [theirs]


def stocked_products(size, rng):
    """Each day sets 200 prices, and learns sales that the stock may have cut short."""
    with pm.Model() as model:
        product, price = pm.Data("product", np.zeros(0, int)), pm.Data("price", np.zeros(0))
        stock, units = pm.Data("stock", np.zeros(0, int)), pm.Data("units", np.zeros(0, int))
        level = pm.Normal("level", 3, 1) + pm.HalfNormal("spread") * pm.Normal("z", shape=200)
        mean = pm.math.exp(level[product] + pm.Normal("slope", -1, 0.5) * pm.math.log(price))
        demand = pm.NegativeBinomial.dist(mu=mean, alpha=pm.LogNormal("alpha", 2, 0.5))
        pm.Censored("sales", demand, lower=None, upper=stock, observed=units)
        pm.Deterministic("revenue", price * mean)
    shelves = pd.DataFrame({"product": range(200), "stock": 20})
    levels = rng.normal(3, 0.5, 200)

    def sales(prices):
        means = np.exp(levels - 1.2 * np.log(prices))
        return np.minimum(rng.negative_binomial(8, 8 / (8 + means)), 20)

    weeks = [shelves.assign(price=p, units=sales(p)) for p in rng.uniform(1, 3, (7, 200))]
    prices = {"price": np.linspace(1, 3, 9)}
    bandit = pb.Bandit(model, prices, pd.concat(weeks), reward="revenue", random_seed=rng)

    def day():
        decisions = bandit.ask_batch(shelves)
        bandit.tell_batch(decisions, sales([d.action["price"] for d in decisions]))

    first = seconds(day)
    yield "a day of 200 censored products / the first day", seconds(day, 2), first
