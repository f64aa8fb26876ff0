"""Time pmbandit beside its peers, on one core. Needs `pip install ".[benchmarks]"`.

Each comparison runs in a process of its own, whose peak memory is shown. Times are in ms. A mean
is the median over repeats of their means, and so is the ratio: above 1, the first is the faster.
The first's median, 99th percentile and slowest call are over all repeats.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import checks
import comparisons
import fits
import numpy as np
import pandas as pd
import players
import problems
import pymc as pm
import scale
import waits
from comparisons import against_peer
from timing import Size, measure

EVERYTHING = {
    "linear": partial(
        against_peer,
        "linear / bayesianbandits",
        problems.linear,
        partial(players.bayesianbandits, is_logistic=False),
    ),
    "logistic": partial(
        against_peer,
        "logistic / bayesianbandits, Laplace",
        problems.logistic,
        partial(players.bayesianbandits, is_logistic=True),
    ),
    "arms": partial(against_peer, "ten Beta arms / MABWiser", problems.beta_arms, players.mabwiser),
    "sample": comparisons.against_sampling,
    **{build.__name__: partial(fits.against_nutpie, build) for build in fits.MODELS},
    "simulate": comparisons.simulation,
    "step": comparisons.step,
    "box": comparisons.box,
    "recommend": comparisons.recommendation,
    "rules": comparisons.rules,
    "long-linear": partial(comparisons.long_run, "linear"),
    "hierarchical": partial(comparisons.hard_model, "hierarchical", 2000),
    "horseshoe": partial(comparisons.hard_model, "horseshoe", 1000),
    "network": partial(comparisons.hard_model, "network", 300),
    "mailing": waits.mailing,
    "list": scale.long_list,
    "reports": scale.reports,
    "products": scale.stocked_products,
    "two-cores": waits.two_cores,
    "changes": waits.changed_model,
    "contexts": waits.slowest_call,
    "self-checks": checks.self_checks,
    "check": checks.long_history,
    "start": waits.start_up,
}
USUAL = [
    *("linear", "logistic", "arms", "step"),
    *(build.__name__ for build in fits.MODELS),
    *("rules", "self-checks", "network", "list", "reports", "products", "start"),
]
"""Those that run by default, and that the manual shows."""
COLUMNS = "mean", "median", "99%", "slowest", "second", "ratio", "MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(EVERYTHING)}")
    parser.add_argument("--repeats", type=int, default=3, help="of the short comparisons")
    parser.add_argument("--quick", action="store_true", help="a few short comparisons, no peers")
    options = parser.parse_args()
    for name in set(options.names) - set(EVERYTHING):
        parser.error(f"there is no comparison called {name!r}")
    size = Size(1, 0.02, False) if options.quick else Size(options.repeats)
    print(f"{'PyMC ' + pm.__version__:58}", *(f"{column:>9}" for column in COLUMNS))
    for name in options.names or (["simulate", "box"] if options.quick else USUAL):
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
            lines, peak = process.submit(measure, EVERYTHING[name], size).result()
        table = pd.DataFrame(lines, columns=["label", "first", "second"])
        for label, repeats in table.groupby("label", sort=False):
            first, second = (1e3 * repeats[side].map(np.mean) for side in ("first", "second"))
            spread = 1e3 * np.quantile(np.concatenate([*repeats["first"]]), [0.5, 0.99, 1])
            figures = first.median(), *spread, second.median(), (second / first).median(), peak
            print(f"{label:58}", *(f"{figure:9.4g}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
