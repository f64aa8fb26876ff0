"""How often a verdict that is read every day names a winner, in worlds whose truth is known.

Each run is an A/B test on Beta(1, 1) arms, for 30 days. It stops at the first winner. The first arm
is the baseline, and any other is a challenger.
"""

import argparse
import warnings
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

import numpy as np
import pymc as pm

import pmbandit as pb

DAYS = 30
FLAT, RISING = np.full(DAYS, 0.1), np.linspace(0.05, 0.15, DAYS)
WEEKLY = 0.1 + 0.04 * np.sin(2 * np.pi * np.arange(DAYS) / 7)


class World(NamedTuple):
    rates: np.ndarray
    """The baseline's, by day."""
    factors: tuple[float, ...]
    """Each arm's rate as a multiple of that."""
    batch: int = 200
    floor: float | None = None


WORLDS = {
    "two equal arms, flat": World(FLAT, (1, 1)),
    "two equal arms, rising": World(RISING, (1, 1)),
    "four equal arms, rising": World(RISING, (1, 1, 1, 1), batch=500),
    "two equal arms, weekly cycle": World(WEEKLY, (1, 1)),
    "B 50% better, flat": World(FLAT, (1, 1.5)),
    "B 50% better, flat, floor": World(FLAT, (1, 1.5), floor=0.1),
    "B 50% better, rising, floor": World(RISING, (1, 1.5), floor=0.1),
    "B 50% better, rising, no floor": World(RISING, (1, 1.5)),
}


@cache
def build_model(labels):
    with pm.Model(coords={"variant": labels}) as model:
        arm, sold = (pm.Data(name, np.zeros(0, dtype=int)) for name in ("arm", "sold"))
        pm.Bernoulli("purchase", pm.Beta("p", 1, 1, dims="variant")[arm], observed=sold)
    return model


def first_winner(world, rng):
    """Return the first winner that is named, or None."""

    def clock():
        return datetime(2030, 1, 7, tzinfo=UTC) + timedelta(days=day)

    day, labels = 0, tuple("ABCD"[: len(world.factors)])
    options = {"floor": world.floor, "clock": clock, "random_seed": rng}
    bandit = pb.Bandit(build_model(labels), {"arm": labels}, **options)
    for day in range(DAYS):
        made = bandit.ask_batch(world.batch, draws=world.batch)
        factors = np.array(world.factors)[[each.index for each in made]]
        bandit.tell_batch(made, rng.binomial(1, world.rates[day] * factors))
        verdict = bandit.verdict("A")
        if verdict.status == "winner":
            return verdict.action["arm"]
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", help="parts of the names of those to run")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="a tiny run, as a check")
    options = parser.parse_args()
    if options.quick:
        options.runs, options.worlds = 1, ["flat, floor"]

    warnings.simplefilter("ignore", pb.ModelWarning)
    for number, (name, world) in enumerate(WORLDS.items()):
        if any(part in name for part in options.worlds or [""]):
            streams = (
                np.random.default_rng([options.seed, number, n]) for n in range(options.runs)
            )
            winners = [first_winner(world, rng) for rng in streams]
            challengers = sum(each not in (None, "A") for each in winners)
            print(
                f"{name}: of {options.runs} runs, {challengers} named a challenger and "
                f"{winners.count('A')} the baseline",
                flush=True,
            )


if __name__ == "__main__":
    main()
