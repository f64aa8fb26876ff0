"""Compiled code does not depend on whether it came from the cache."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PLAY = """
import numpy as np
import pmbandit as pb
from tests.models import linear

rows = {"x": np.random.default_rng(0).normal(size=(30, 10)), "y": np.arange(30) / 30}
for sampler in ("nuts", "smc"):
    bandit = pb.Bandit(linear(), rows["x"], rows, sampler=sampler, random_seed=1)
    print([decision.value for decision in bandit.ask_batch(20)])
"""


@pytest.mark.slow
def test_a_seed_gives_the_same_draws_from_cold_and_warm_caches(tmp_path):
    caches = {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}", "NUMBA_CACHE_DIR": str(tmp_path)}
    options = {"env": os.environ | caches, "cwd": Path(__file__).parents[2]}
    cold, warm = (subprocess.check_output([sys.executable, "-c", PLAY], **options) for _ in "ab")
    assert cold.count(b",") == 38
    assert cold == warm
