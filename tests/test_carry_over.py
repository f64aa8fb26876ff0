"""Case 104: the cookbook's adstock finds the best steady split, and this week's sales do not."""

import numpy as np
import pytest

import pmbandit as pb
from tests.test_docs import BLOCK, ROOT

DECAY, TOP, HALF = np.array([0.1, 0.8]), np.array([10.0, 12.0]), np.array([4.0, 20.0])
KEPT = DECAY ** np.arange(1, 9)[:, None]


def sales(carried):
    return (TOP * carried / (carried + HALF)).sum(axis=-1)


@pytest.mark.slow
def test_104_a_reward_that_counts_the_later_effect_finds_the_best_steady_split():
    page = (ROOT / "docs/cookbook.md").read_text(encoding="utf-8")
    names, rng = {}, np.random.default_rng(0)
    for block in (BLOCK.search(page), BLOCK.search(page, page.index("## Carry-over"))):
        exec(block[1], names)
    weeks = 10 * rng.dirichlet([0.7, 0.7], 40).repeat(rng.integers(1, 9, 40), axis=0)
    earlier = np.array([weeks[week - 8 : week][::-1] for week in range(8, len(weeks))])
    sold = rng.normal(sales(weeks[8:] + (earlier * KEPT).sum(axis=1)), 0.1)
    history = {"spend": weeks[8:], "earlier": earlier, "sales": sold}
    bandit = pb.Bandit(names["model"], names["budget"], history, reward="steady", random_seed=1)

    splits = np.linspace([10, 0], [0, 10], 1001)
    best = splits[sales(splits * (1 + KEPT.sum(axis=0))).argmax()]
    assert bandit.recommend().action["spend"] == pytest.approx(best, abs=0.3)
    this_week = bandit.recommend({"earlier": np.tile(best, (8, 1))}, quantity="this_week")
    assert this_week.action["spend"][1] < best[1] - 2
