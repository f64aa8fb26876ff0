"""Each remedy in the cookbook passes the check and finds the best action, where a plain model
fails both."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pmbandit as pb
from tests.models import beta_arms

pytestmark = pytest.mark.slow
COOKBOOK = Path(__file__).parents[2] / "docs/cookbook.md"
FIVE = {"arm": range(5)}


def recipe(heading):
    text = COOKBOOK.read_text(encoding="utf-8")
    block = re.search(rf"### {heading}\n.*?```python\n(.*?)\nbandit = ", text, re.DOTALL)[1]
    exec(block, namespace := {"np": np, "pm": pm, "pb": pb})
    return namespace["model"]


def normal_arms(prior_sd, noise=lambda: 1):
    with pm.Model() as model:
        arm, y = pm.Data("arm", np.zeros(0, dtype=int)), pm.Data("y", np.zeros(0))
        pm.Normal("response", pm.Normal("mean", 0, prior_sd, shape=5)[arm], noise(), observed=y)
    return model


def require_cure(plain, mended, fault, best, context=None):
    assert fault in [each.test for each in plain.check().failures]
    assert plain.recommend().action["arm"] != best
    assert mended.check().passed, mended.check()
    assert mended.recommend(context).action["arm"] == best


@pytest.mark.parametrize(
    ("heading", "fault", "levels"),
    [
        ("An effect for the day", "trend", np.linspace(0.04, 0.16, 28)),
        ("An effect for the weekday", "cycle", np.tile([0.06] * 5 + [0.18] * 2, 4)),
    ],
)
def test_an_effect_for_time_unmasks_an_action_that_was_played_on_good_days(heading, fault, levels):
    rng, days = np.random.default_rng(1), np.repeat(np.arange(28), 600)
    is_b = rng.random(len(days)) < np.interp(levels, [levels.min(), levels.max()], [0.1, 0.9])[days]
    sold = rng.binomial(1, levels[days] * np.where(is_b, 0.8, 1))
    rows = pd.DataFrame({"arm": is_b * 1, "day": days, "weekday": days % 7, "sold": sold})
    plain, mended = (
        pb.Bandit(model, {"arm": ["A", "B"]}, rows, random_seed=1)
        for model in (beta_arms(("A", "B")), recipe(heading))
    )
    require_cure(plain, mended, fault, "A", {heading.split()[-1]: 3})
    assert (mended.verdict("B").status, mended.verdict("B").action) == ("winner", {"arm": "A"})


def test_an_unknown_scale_frees_an_action_with_few_rows():
    rng, arms = np.random.default_rng(1), np.repeat(range(5), [200, 6, 6, 6, 6])
    rows = {"arm": rng.permutation(arms)}
    rows["y"] = rng.normal(np.array([6, 8, -5, 3, -7])[rows["arm"]])
    plain, mended = (
        pb.Bandit(model, FIVE, rows, random_seed=1)
        for model in (normal_arms(0.5), recipe("A prior with an unknown scale"))
    )
    require_cure(plain, mended, "prior", 1)


def test_heavy_tails_discount_a_wild_value():
    rng = np.random.default_rng(1)
    rows = {"arm": np.arange(400) % 5}
    rows["y"] = np.array([0, 1, 0, 0, 0])[rows["arm"]] + rng.standard_t(1.5, 400)
    rows["y"][203] = 200
    plain = normal_arms(3, lambda: pm.LogNormal("sigma", 0, 1))
    mended = pb.Bandit(recipe("Heavy tails"), FIVE, rows, reward="centre", random_seed=1)
    require_cure(pb.Bandit(plain, FIVE, rows, random_seed=1), mended, "tails", 1)


def test_overdispersion_gives_an_unlucky_action_another_chance():
    with pm.Model() as poisson:
        arm, orders = (pm.Data(name, np.zeros(0, dtype=int)) for name in ("arm", "orders"))
        pm.Poisson("count", pm.LogNormal("rate", 2, 1, shape=5)[arm], observed=orders)

    def played(model):
        rng, means = np.random.default_rng(1), np.array([10, 20, 5, 5, 5])
        bandit = pb.Bandit(model, FIVE, {"arm": [1, 1], "orders": [1, 3]}, random_seed=1)
        for _ in range(60):
            made = bandit.ask_batch(10)
            rates = means[[each.index for each in made]] * rng.exponential(size=10)
            bandit.tell_batch(made, rng.poisson(rates))
        return bandit

    require_cure(played(poisson), played(recipe("Overdispersed counts")), "spread", 1)
