"""What a user waits for: a start, a changed model, a mailing and the slowest call."""

import inspect
import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import problems
import pymc as pm
from timing import seconds

import pmbandit as pb

_STARTS = {
    "import pmbandit as pb": "pb.thompson_step(model, pb.Box(price=(1, 20)), rows, "
    "reward='revenue')",
    "": "pm.set_data(rows, model=model); pm.sample(1, tune=200, chains=1, model=model, "
    "progressbar=False, compute_convergence_checks=False, nuts_sampler='pymc')",
}


def start_up(size, rng):
    setup = "import numpy as np, pymc as pm\n" + inspect.getsource(problems.pricing)
    setup += "model, rows = pricing(), {'price': [5.0, 12.0], 'sold': [1, 0]}\n"
    with tempfile.TemporaryDirectory() as folder:

        def run(number, imports, call):
            caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}/{number}"}
            caches["NUMBA_CACHE_DIR"] = f"{folder}/{number}/kernels"
            caches["PYTHONDONTWRITEBYTECODE"] = ""  # pip compiled PyMC's, but not a checkout's.
            command = [sys.executable, "-c", f"{imports}\n{setup}{call}"]
            subprocess.run(command, env=os.environ | caches, check=True, capture_output=True)

        pair = [partial(run, number, *start) for number, start in enumerate(_STARTS.items())]
        for kind in ["cold"] + ["warm"] * size.repeats:
            yield f"process start, {kind} caches / pm.sample", *map(seconds, pair)


def changed_model(size, rng):
    """Each call writes the model anew, as a notebook's cell does. The features take over 1 MB."""

    def first_decision(scale, arms, seed):
        features = np.random.default_rng(seed).normal(size=(arms, 10))
        with pm.Model() as model:
            arm, y = pm.Data("arm", np.zeros(0, dtype=int)), pm.Data("y", np.zeros(0))
            x = pm.Data("features", features)[arm]
            pm.Normal("reward", x @ pm.Normal("theta", 0, scale, shape=10), 1, observed=y)
        pb.Bandit(model, {"arm": range(arms)}, {"arm": [0, 1], "y": [0.3, 1.2]}).ask()

    same = partial(first_decision, 1.5, 20_000, 0)
    same()
    for _ in range(size.repeats):
        changes = {
            "prior": (rng.uniform(2, 3), 20_000, 0),
            "static data": (1.5, 20_000, rng),
            "number of arms": (1.5, rng.integers(15_000, 20_000), 0),
        }
        for name, change in changes.items():
            label = f"first decision, another {name} / the same model"
            yield label, seconds(partial(first_decision, *change)), seconds(same)


def _campaign(count, rng):
    people = pd.DataFrame({"segment": rng.integers(6, size=count)})
    history = people[:5000].assign(line=rng.integers(4, size=len(people[:5000])))
    history["opened"] = rng.random(len(history)) < 0.2
    lines = {"line": range(4)}
    return people, partial(pb.Bandit, problems.mailing(), lines, history, propensities=True)


def mailing(size, rng):
    """The single asks are timed on a tenth of the recipients."""
    count = size.rounds(50_000)
    people, new_bandit = _campaign(count, rng)
    for _ in range(min(size.repeats, 2)):
        with tempfile.TemporaryDirectory(dir=".") as folder:
            stored, single = (
                new_bandit(storage=p, random_seed=rng) for p in (f"{folder}/db", None)
            )
            contexts = iter(people.to_dict("records"))
            single.ask(next(contexts))
            theirs = 10 * seconds(lambda s=single, c=contexts: s.ask(next(c)), count // 10).sum()
            ours = seconds(partial(stored.ask_batch, people, draws=1000))
        yield f"{count:,} recipients, 1,000 draws, stored / single asks", ours, [theirs]


def two_cores(size, rng):
    people, new_bandit = _campaign(size.rounds(50_000), rng)
    new_bandit().ask_batch(people[:200])
    times, decisions = [], []
    for cores in "21":
        os.environ["LOKY_MAX_CPU_COUNT"] = cores
        with tempfile.TemporaryDirectory(dir=".") as folder:
            bandit = new_bandit(storage=f"{folder}/db", random_seed=1)
            times.append(seconds(partial(bandit.ask_batch, people)))
            decisions.append(bandit.decisions[["action_line", "value"]])
    pd.testing.assert_frame_equal(*decisions)
    yield f"{len(people):,} recipients, a draw each, two cores / one", *times


def slowest_call(size, rng):
    """Contexts never repeat. The second figure is a median round of NUTS on the whole history."""
    model, truth, arms = problems.signed_contexts(), rng.normal(size=10), {"arm": [-1, 1]}

    def rounds(count, history=None, **options):
        bandit = pb.Bandit(model, arms, history, random_seed=1, **options)

        def play():
            context = rng.normal(size=10) / np.sqrt(10)
            decision = bandit.ask({"x": context})
            bandit.tell(decision, rng.normal(decision.action["arm"] * context @ truth))

        return seconds(play, count), bandit

    rounds(300, sampler="smc")  # Compiles.
    times, bandit = rounds(size.rounds(100_000))
    history = bandit.history
    usual = [np.median(rounds(100, history, sampler="nuts")[0])]
    yield f"{len(times):,} new contexts / a round of NUTS", times, usual
    yield "200 more, after opening that history / a round of NUTS", rounds(200, history)[0], usual
