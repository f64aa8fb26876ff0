"""Time pmbandit beside its peers, on one core. Needs `pip install ".[benchmarks]"`.

Each comparison runs in a process of its own, whose peak memory is shown. Times are medians over
repeats, and so is the ratio: above 1, the first of the two is the faster.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import comparisons
import pandas as pd
import pymc as pm

EVERYTHING = comparisons.WITH_PEERS | comparisons.ALONE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(EVERYTHING)}; default: all")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--quick", action="store_true", help="a few short comparisons, no peers")
    options = parser.parse_args()
    for name in set(options.names) - set(EVERYTHING):
        parser.error(f"there is no comparison called {name!r}")
    size = comparisons.Size(1, 0.02, False) if options.quick else comparisons.Size(options.repeats)
    print(f"{'PyMC ' + pm.__version__:58}{'first':>12}{'second':>12}{'ratio':>9}{'peak':>9}")
    for name in options.names or (["simulate", "box"] if options.quick else EVERYTHING):
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
            lines, peak = process.submit(comparisons.measure, name, size).result()
        table = pd.DataFrame(lines, columns=["label", "first", "second"])
        table["ratio"] = table["second"] / table["first"]
        for label, (first, second, ratio) in table.groupby("label", sort=False).median().iterrows():
            times = f"{1e3 * first:9.3f} ms{1e3 * second:9.3f} ms"
            print(f"{label:58}{times}{ratio:9.2f}{peak:6.0f} MB", flush=True)


if __name__ == "__main__":
    main()
