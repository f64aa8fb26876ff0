"""A/B tests that are played a day at a time, against rates that may change."""

import numpy as np

import pmbandit as pb
from tests.log.helpers import Clock
from tests.models import beta_arms


def daily(first, last, factors, days=28):
    """Rates by day and arm: a straight line, times each arm's factor."""
    return np.outer(np.linspace(first, last, days), factors)


def days_of(rates, batch, seed=1, model=None, **options):
    """Yield the bandit after each day."""
    labels, clock, rng = tuple("ABCD"[: rates.shape[1]]), Clock(), np.random.default_rng(seed)
    options |= {"clock": clock, "random_seed": seed}
    bandit = pb.Bandit(model or beta_arms(labels), {"arm": labels}, **options)
    for today in rates:
        made = bandit.ask_batch(batch, draws=100)
        bandit.tell_batch(made, rng.binomial(1, today[[each.index for each in made]]))
        clock.advance(1)
        yield bandit


def played(rates, batch, seed=1, **options):
    *_, bandit = days_of(rates, batch, seed, **options)
    return bandit


def even_history(rates, batch, seed=1):
    """The rows of a test that split every day evenly."""
    rng = np.random.default_rng(seed)
    days = np.repeat(np.arange(len(rates)), batch)
    arms = rng.integers(rates.shape[1], size=len(days))
    return {"arm": arms, "sold": rng.binomial(1, rates[days, arms])}


def from_history(rates, batch, seed=1, **options):
    labels = tuple("ABCD"[: rates.shape[1]])
    history = even_history(rates, batch, seed)
    return pb.Bandit(beta_arms(labels), {"arm": labels}, history, random_seed=seed, **options)
