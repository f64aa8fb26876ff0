"""Redraw the figures of the docs. Name some of them to redraw only those."""

import argparse
import subprocess
import sys
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from PIL import Image

import pmbandit as pb

EXAMPLES = Path(__file__).parent
SCRIPTS = ["hard_instances", "regret_decomposition", "marketing_budget"]
"""Examples whose own plot is a figure of the docs."""

ARMS = {"arm": list("ABCDE")}
RATES = {"p": [0.3, 0.5, 0.62, 0.7, 0.4]}
INTERVAL = pb.Box(x=(0, 1))
SEEN = {"x": [0.1, 0.45, 0.55, 0.95], "y": [-0.6, 0.5, 0.1, -0.3]}


@cache
def arms_model():
    with pm.Model(coords={"variant": ARMS["arm"]}) as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int))
        won = pm.Data("won", np.zeros(0, dtype=int))
        p = pm.Beta("p", 1, 1, dims="variant")
        pm.Bernoulli("win", p[arm], observed=won)
    return model


@cache
def curve_model():
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros(0)), pm.Data("y", np.zeros(0))
        f = pb.priors.gaussian_process("f", x, domain=(0, 1), amplitude=1, lengthscale=0.15)
        pm.Normal("reward", f, 0.2, observed=y)
    return model


def simulate_arms(quick, *, horizon, trials, **options):
    sizes = {"horizon": 20, "trials": 3} if quick else {"horizon": horizon, "trials": trials}
    return pb.simulate(arms_model(), ARMS, cores=1, random_seed=1, **sizes, **options)


def two_panels():
    return plt.subplots(1, 2, figsize=(9.2, 3.6), layout="constrained")


def regret(quick):
    policies = {"Thompson sampling": "auto", "uniform": pb.policies.Uniform()}
    result = simulate_arms(quick, horizon=300, trials=100, policies=policies)
    figure, (left, right) = two_panels()
    pb.plot_regret(result, ax=left)
    pb.plot_regret(result, ax=right, cumulative=False, log=True)
    return figure


def choices(quick):
    result = simulate_arms(quick, horizon=400, trials=30, truth=RATES)
    one = result.isel(policy=0, trial=0, round=slice(100))
    bandit = pb.Bandit(arms_model(), ARMS, {"arm": one.action_arm, "won": one.outcome_won})
    figure, (left, right) = two_panels()
    pb.plots.plot_actions(result, ax=left)
    pb.plots.plot_posterior(bandit, ax=right, truth=RATES, random_seed=1)
    right.set_ylim(top=1.25)
    right.legend(ncols=2, fontsize="small", loc="upper center")
    return figure


def one_round(quick):
    return pb.plots.plot_round(curve_model(), INTERVAL, SEEN, random_seed=1)[0].figure


def rounds(quick):
    _, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
    return pb.plots.animate_rounds(
        curve_model(), INTERVAL, SEEN, rounds=1 if quick else 6, ax=ax, random_seed=1
    )


def ranks(quick):
    trials = 20 if quick else 300
    result = pb.calibrate(arms_model(), ARMS, rounds=[1, 20], trials=trials, random_seed=1)
    _, ax = plt.subplots(figsize=(5.5, 3.4), layout="constrained")
    return pb.plots.plot_ranks(result, ax=ax).figure


def bounds(quick):
    result = simulate_arms(quick, horizon=2000, trials=40)
    overlay = [pb.theory.finite_action_bound(5), pb.theory.Rate("rate √T", 0.5)]
    _, ax = plt.subplots(figsize=(5.5, 3.8), layout="constrained")
    return pb.plot_regret(result, ax=ax, log=True, overlay=overlay).figure


DRAWINGS = {each.__name__: each for each in (regret, choices, one_round, rounds, ranks, bounds)}


def redraw(name, folder, quick):
    path = folder / f"{name}.png"
    if name in SCRIPTS:
        command = [sys.executable, EXAMPLES / f"{name}.py", "--plot", path, *["--quick"] * quick]
        subprocess.run(command, check=True)
    elif isinstance(drawing := DRAWINGS[name](quick), plt.Figure):
        drawing.savefig(path)
    else:
        drawing.save(path.with_suffix(".gif"), writer="pillow", dpi=80)
        return
    # A palette keeps the repository small.
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(
        path, optimize=True
    )


def main():
    known = [*DRAWINGS, *SCRIPTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(known)}")
    parser.add_argument("--folder", type=Path, help="the default is docs/figures")
    parser.add_argument("--quick", action="store_true", help="tiny runs, into the current folder")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no figure {unknown.pop()!r}; choose from {', '.join(known)}")

    folder = options.folder or (Path() if options.quick else EXAMPLES.parent / "docs" / "figures")
    folder.mkdir(parents=True, exist_ok=True)
    for name in options.names or (DRAWINGS if options.quick else known):
        redraw(name, folder, options.quick)
        plt.close("all")
        print(f"Drew {name}")


if __name__ == "__main__":
    main()
