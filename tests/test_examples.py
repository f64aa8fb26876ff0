"""Every script under examples/ runs with --quick, as a user would start it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
DATA = Path(__file__).parents[2] / "shared/data"
DATA_FILES = {"mushroom.py": "mushroom/mushroom.csv", "replay_obd.py": "obd/men_random.csv"}

# A folder with a __main__.py is one script.
SCRIPTS = sorted(
    {
        (path.parent if path.with_name("__main__.py").exists() else path)
        .relative_to(EXAMPLES)
        .as_posix()
        for path in EXAMPLES.rglob("*.py")
    }
)


def run_example(command, folder):
    # The -W option cannot name a class from an installed package, so the output is read instead.
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONWARNINGS": ""}
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "SamplerWarning" not in run.stderr, run.stderr
    assert run.stdout or any(folder.iterdir()), "it neither printed nor wrote anything"


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS)
def test_an_example_runs(script, tmp_path):
    command = [sys.executable, EXAMPLES / script, "--quick"]
    if script in DATA_FILES:
        data = DATA / DATA_FILES[script]
        if not data.exists():
            pytest.skip(f"{data} is absent")
        command.append(data)
    run_example(command, tmp_path)


def test_a_doubtful_draw_fails_its_example(tmp_path):
    source = "import warnings, pmbandit; print(warnings.warn('In doubt', pmbandit.SamplerWarning))"
    with pytest.raises(AssertionError, match="SamplerWarning: In doubt"):
        run_example([sys.executable, "-c", source], tmp_path)
