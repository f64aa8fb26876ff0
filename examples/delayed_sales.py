"""Learn each offer's delay, and so choose well before a long deadline has passed.

Offer A sells to 6% with a median delay of a day, and B to 8% with a median delay of four days. A
short deadline crowns A, and a long one learns nothing for weeks. With `Deadline(every=)`, each day
that a customer waits is a row, and the model tells a slow offer from a poor one (Chapelle, 2014).
"""

import argparse
import warnings
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pymc as pm

import pmbandit as pb

RATES, MEDIAN_DELAYS = np.array([0.06, 0.08]), np.array([1.0, 4.0])
OFFERS, DEADLINE_DAYS, DAY = {"offer": ["A", "B"]}, 30, timedelta(days=1)
LAUNCH = datetime(2030, 1, 1, tzinfo=UTC)

with pm.Model(coords={"offers": OFFERS["offer"]}) as plain:
    offer, sold = (pm.Data(name, np.zeros(0, dtype=int)) for name in ("offer", "sold"))
    rate = pm.Deterministic("rate", pm.Beta("p", 1, 9, dims="offers")[offer])
    pm.Bernoulli("purchase", rate, observed=sold)

with pm.Model(coords={"offers": OFFERS["offer"]}) as with_delay:
    offer, age, sold = (pm.Data(name, np.zeros(0, dtype=int)) for name in ("offer", "age", "sold"))
    rate = pm.Deterministic("rate", pm.Beta("p", 1, 9, dims="offers")[offer])
    mean_delay = pm.LogNormal("mean_delay", np.log(3), 1, dims="offers")[offer]

    def sold_by(day):
        """The chance of a sale within so many days. By the deadline, it is the rate."""
        return rate * pm.math.expm1(-day / mean_delay) / pm.math.expm1(-DEADLINE_DAYS / mean_delay)

    today = rate * pm.math.exp((1 - age) / mean_delay) * pm.math.expm1(-1 / mean_delay)
    today /= pm.math.expm1(-DEADLINE_DAYS / mean_delay)
    pm.Bernoulli("purchase", today / (1 - sold_by(age - 1)), observed=sold)

DESIGNS = {
    "deadline of 3 days": (plain, pb.Deadline("3D", {"sold": 0})),
    "deadline of 14 days": (plain, pb.Deadline("14D", {"sold": 0})),
    "modelled delay": (with_delay, pb.Deadline("30D", {"sold": 0}, every="1D", elapsed="age")),
}


def delays(chosen, shape, rng):
    """Draw each customer's delay in days. The model takes it to be exponential."""
    if shape == "exponential":
        return rng.exponential(MEDIAN_DELAYS[chosen] / np.log(2))
    return rng.lognormal(np.log(MEDIAN_DELAYS[chosen]), 1)


def shares_of_b(model, deadline, options, seed):
    """Run a daily job that hears only of purchases. Return B's share of each day's customers."""
    rng, now, shares = np.random.default_rng([seed, 1]), LAUNCH, []
    bandit = pb.Bandit(
        model, OFFERS, reward="rate", deadline=deadline, clock=lambda: now, random_seed=seed
    )
    ids, days = np.zeros(0, dtype=int), np.zeros(0)
    for day in range(options.days):
        now = LAUNCH + day * DAY
        is_due = (day - 1 < days) & (days <= day)
        times = [LAUNCH + each * DAY for each in days[is_due]]
        bandit.tell_batch(ids[is_due], [1] * len(times), at=times)
        decisions = bandit.ask_batch(options.batch)
        chosen = np.array([decision.index for decision in decisions])
        buyers = np.flatnonzero(rng.random(options.batch) < RATES[chosen])
        ids = np.append(ids, decisions[0].id + buyers)
        days = np.append(days, day + delays(chosen[buyers], options.delays, rng))
        shares.append(chosen.mean())
    return shares


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--days", type=int, default=60)
    parser.add_argument("--batch", type=int, default=600)
    parser.add_argument("--delays", choices=["exponential", "lognormal"], default="exponential")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    if options.quick:
        options.runs, options.days, options.batch = 2, 14, 20
    warnings.simplefilter("ignore", pb.DataWarning)  # The short deadline misses most of B's sales.
    warnings.simplefilter("ignore", pb.ModelWarning)  # Some of 1,800 daily checks fail by chance.
    table = {}
    for name, design in DESIGNS.items():
        seeds = range(options.seed, options.seed + options.runs)
        shares = np.array([shares_of_b(*design, options, seed) for seed in seeds])
        regret = pd.Series(options.batch * np.ptp(RATES) * (1 - shares).sum(axis=1))
        table[name] = {
            "B's share on day 14": shares[:, 13].mean(),
            "runs in which B led then": (shares[:, 13] > 0.5).sum(),
            "sales lost": regret.mean(),
            "se": regret.sem(),
        }
    print(pd.DataFrame(table).T.round(2).to_string())


if __name__ == "__main__":
    main()
