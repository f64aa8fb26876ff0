"""Rounds of a hard model, here and at the first release, which git must be able to find."""

import io
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import players
import problems
from threadpoolctl import threadpool_limits
from timing import Size, instances, seconds

RELEASE = "0d5d4fe"


def rounds_of(name, rounds):
    rng = np.random.default_rng(0)
    problem = next(instances(getattr(problems, name), Size(1), rng))
    return seconds(players.pmbandit(problem, rng), rounds)


def against_release(name, rounds, size, rng):
    root, rounds = Path(__file__).parents[3], size.rounds(rounds)
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "pmbandit"], cwd=root)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        command = [sys.executable, __file__, name, str(rounds)]
        theirs = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": folder})
    yield f"{name} / at {RELEASE}", rounds_of(name, rounds), np.loadtxt(io.BytesIO(theirs))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        print(*rounds_of(sys.argv[1], int(sys.argv[2])))
