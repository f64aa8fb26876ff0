"""Every model of the zoo plays a few rounds. `python -m tests.zoo.compare` checks their draws."""

import numpy as np
import pytest

from tests.zoo import ZOO
from tests.zoo.play import play

EVERYWHERE = {"beta_arms", "pricing", "bump", "click_and_spend", "hierarchical"}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in EVERYWHERE else pytest.mark.slow) for n in ZOO]
)
def test_a_model_plays_with_default_settings(name):
    bandit = play(ZOO[name](), 20)
    assert len(bandit.history) == 20
    assert np.isfinite(bandit.decisions["value"]).all()
    assert (bandit.regret(ZOO[name]().truth) >= 0).all()
    assert np.isfinite(bandit.posterior(5).sample_stats["lp"]).all()
