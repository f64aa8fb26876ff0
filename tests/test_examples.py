"""Every script under examples/ runs with --quick, as a user would start it."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
DATA = Path(__file__).parents[2] / "shared/data"
DATA_FILES = {"mushroom.py": "mushroom/mushroom.csv", "replay_obd.py": "obd/men_random.csv"}

# A folder with a __main__.py is one script. The course has its own tests.
SCRIPTS = sorted(
    {
        (path.parent if path.with_name("__main__.py").exists() else path)
        .relative_to(EXAMPLES)
        .as_posix()
        for path in EXAMPLES.rglob("*.py")
        if path.parent.name != "course"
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


@pytest.fixture
def examples(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_the_examples_read_any_separator(examples, tmp_path, separator):
    path = tmp_path / "saved.csv"
    path.write_text("".join(separator.join(kind + "x" * 22) + "\n" for kind in "Cepe"))
    assert examples("mushroom").read_mushrooms(path)[1].tolist() == [1, 0, 1]
    path.write_text("item_id,click\n3,1\n".replace(",", separator))
    assert examples("replay_obd").read_log(path, 9).to_dict("list") == {
        "item_id": [3],
        "click": [1],
    }
    with pytest.raises(SystemExit, match="Cannot read"):
        examples("replay_obd").read_log(tmp_path / "absent.csv", 9)


@pytest.mark.slow
def test_the_campaign_finds_each_segments_best_safe_line(examples, tmp_path):
    campaign = examples("email_campaign")
    bandit = campaign.run(tmp_path / "run.db", 28, 400, seed=2)
    found = {part: bandit.recommend({"segment": part}).action["line"] for part in campaign.BEST}
    shares = bandit.decisions["action_line"].value_counts(normalize=True)
    assert (
        found == campaign.BEST and shares["LAST CHANCE!!!"] < 0.05 < 0.1 < shares[campaign.CONTROL]
    )


@pytest.mark.slow
def test_the_lab_finds_a_recipe_near_the_best_safe_one(examples, tmp_path):
    lab = examples("lab_batches")
    produced, log_impurity = lab.curves(
        **lab.run(tmp_path, 4, seed=2).recommend().action, **lab.TRUTH
    )
    assert produced > lab.best_safe_yield() - 2 and np.exp(log_impurity) < 1.03 * lab.LIMIT
