"""Every model of the zoo plays a few rounds, and some are compared with PyMC's own draws.

`python -m tests.zoo.compare` compares them all.
"""

import numpy as np
import pytest

from tests.zoo import ZOO, compare
from tests.zoo.play import play

EVERYWHERE = {"beta_arms", "pricing", "bump", "click_and_spend", "hierarchical"}
# Forms that the generated models, with their three scalar parameters, do not have.
COMPARED = ["hierarchical", "noiseless", "dirichlet", "zero_sum"]


def assert_regret_tells_actions_apart(bandit, truth):
    """A decision loses nothing under its own θ, and differing ones are not all best in truth."""
    last = bandit.recall(len(bandit.decisions) - 1)
    assert bandit.regret(last.theta)[-1] <= 1e-4 * (1 + abs(last.value))
    actions = bandit.decisions.filter(like="action_").astype(str).drop_duplicates()
    assert bandit.regret(truth).max() > 0 or len(actions) == 1


@pytest.mark.filterwarnings("error::pmbandit.SamplerWarning")
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in EVERYWHERE else pytest.mark.slow) for n in ZOO]
)
def test_a_model_plays_with_default_settings(name):
    bandit = play(ZOO[name](), 20)
    assert len(bandit.history) == 20
    assert np.isfinite(bandit.decisions["value"]).all()
    assert not bandit.decisions["doubtful"].any()
    assert_regret_tells_actions_apart(bandit, ZOO[name]().truth)
    assert np.isfinite(bandit.posterior(5).sample_stats["lp"]).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("default")  # PyMC's own samplers warn of their overflows.
@pytest.mark.parametrize("name", COMPARED)
def test_draws_match_pymcs_after_many_rounds(name):
    assert compare.compare(name)


@pytest.mark.parametrize(
    ("mean", "sd", "agrees"), [(0, 1, True), (0.25, 1, False), (0, 0.8, False)]
)
def test_the_comparison_can_fail(mean, sd, agrees):
    rng = np.random.default_rng(1)
    ours, theirs = rng.normal(mean, sd, (1, compare.ASKS)), rng.normal(size=(2, 2500))
    worst, limit, _ = compare.largest_score({"a": ours}, {"a": theirs})
    assert (worst < limit) == agrees
