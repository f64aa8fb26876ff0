"""The cache of kernels, in a copy of the package that can be upgraded and damaged."""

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


def run(kernels, home="home"):
    root = kernels.parents[2]
    places = {"HOME": str(root / home), "XDG_CACHE_HOME": str(root / home), "NUMBA_CACHE_DIR": ""}
    options = {"cwd": root, "env": os.environ | places, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, "-B", "-c", CALL], check=True, **options)


def test_a_change_to_a_called_kernel_takes_effect(kernels):
    assert [run(kernels).stdout for _ in range(2)] == ["1 0\n", "1 1\n"]
    (kernels / "inner.py").write_text(INNER.format(2))
    assert run(kernels).stdout == "2 0\n"


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_file_is_rebuilt(kernels, suffix):
    run(kernels)
    for path in kernels.parents[1].rglob(f"*.{suffix}"):
        os.truncate(path, 9)
    assert run(kernels).stdout == "1 0\n"


@pytest.mark.skipif(os.name != "posix", reason="Elsewhere the home folder is found otherwise.")
def test_it_works_with_nowhere_to_write(kernels):
    # A file in a folder's place bars root too.
    (kernels.parents[1] / "__pycache__").touch(), (kernels.parents[2] / "barred").touch()
    assert [run(kernels).stdout for _ in range(2)] == ["1 0\n", "1 1\n"]
    barred = run(kernels, home="barred")
    assert barred.stdout == "1 0\n" and "NUMBA_CACHE_DIR" in barred.stderr
