"""The cache of kernels, in a copy of the package that can be upgraded."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pmbandit as pb

INNER = "from pmbandit.kernel import kernel\n\n@kernel()\ndef inner():\n    return {}\n"
OUTER = (
    INNER.replace("inner()", "outer()")
    .format("inner()")
    .replace("\n\n", "\nfrom pmbandit.samplers.kernels.inner import inner\n\n")
)
CALL = "from pmbandit.samplers.kernels.outer import outer as f; print(f(), len(f.stats.cache_hits))"


@pytest.fixture
def kernels(tmp_path):
    folder = tmp_path / "pmbandit/samplers/kernels"
    folder.mkdir(parents=True)
    shutil.copy(Path(pb.__file__).with_name("kernel.py"), tmp_path / "pmbandit")
    (tmp_path / "pmbandit/__init__.py").touch()
    (folder / "inner.py").write_text(INNER.format(1))
    (folder / "outer.py").write_text(OUTER)
    return folder


def run(kernels):
    root = kernels.parents[2]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(root / "cache")}
    options = {"cwd": root, "env": environment, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, "-B", "-c", CALL], check=True, **options)


def test_a_change_to_a_called_kernel_takes_effect(kernels):
    assert [run(kernels).stdout for _ in range(2)] == ["1 0\n", "1 1\n"]
    (kernels / "inner.py").write_text(INNER.format(2))
    assert run(kernels).stdout == "2 0\n"


DECIDE = """
import pmbandit as pb
from pmbandit.samplers.kernels import calling, climb, density, nuts, sweep
from tests import models

pb.thompson_step(models.beta_arms(), range(3), {"arm": [0], "sold": [1]})
kernels = climb.climb, density.evaluate_each, sweep.run_transitions
print([len(kernel.stats.cache_misses) for kernel in kernels], end=" ")
print(calling.compiled(nuts.nuts_move).cache_hits)
"""


@pytest.mark.slow
def test_precompiled_kernels_are_the_ones_that_a_decision_needs(tmp_path):
    options = {"cwd": Path(__file__).parents[1], "check": True, "capture_output": True}
    options["env"] = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "pmbandit.samplers.kernels.precompile"], **options)
    result = subprocess.run([sys.executable, "-c", DECIDE], text=True, **options)
    assert result.stdout == "[0, 0, 0] 1\n"
