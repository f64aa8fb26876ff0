"""Time the reopening of a long log, and a durable ask and tell.

Each log has one decision and one outcome a row. It is written straight into the file, since
playing a million rounds would take far longer than what is measured. A fresh process then compiles
the model, and times `Bandit(storage=...)` with its first `ask`.
"""

import argparse
import json
import multiprocessing
import resource
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pymc as pm

import pmbandit as pb

GRID = np.linspace(1, 20, 39)


@cache
def pricing_model():
    with pm.Model() as model:
        price = pm.Data("price", np.zeros(0))
        sold = pm.Data("sold", np.zeros(0, dtype=int))
        appeal = pm.Normal("appeal", 3, 2)
        sensitivity = pm.LogNormal("sensitivity", -1, 1)
        p = pm.math.sigmoid(appeal - sensitivity * price)
        pm.Bernoulli("purchase", p, observed=sold)
        pm.Deterministic("revenue", price * p)
    return model


def pricing_bandit(path, **options):
    options |= {"reward": "revenue", "random_seed": 1}
    return pb.Bandit(pricing_model(), pb.Box(price=(1, 20)), storage=path, **options)


def write_log(path, rows, is_distinct):
    pricing_bandit(path).ask()
    rng = np.random.default_rng(1)
    prices = rng.uniform(1, 20, rows) if is_distinct else rng.choice(GRID, rows)
    sales = rng.binomial(1, 1 / (1 + np.exp(0.4 * prices - 3.5)))
    with closing(sqlite3.connect(path)) as file, file:
        (first,) = file.execute("SELECT * FROM events")

        def events():
            for number, (price, sold) in enumerate(zip(prices, sales.tolist(), strict=True), 1):
                yield None, first[1], "ask", number, json.dumps({"price": [price]}), *first[5:]
                told = json.dumps({"price": [price], "sold": [sold]})
                yield None, first[1], "tell", number, told, *[None] * 7

        file.executemany(f"INSERT INTO events VALUES (?{', ?' * 11})", events())


def measure(path, window, rounds):
    warm = pricing_bandit(None)
    warm.tell(warm.ask(), 1)
    start, cpu = time.perf_counter(), time.process_time()
    bandit = pricing_bandit(path, window=window)
    bandit.ask()
    reopened, cpu = time.perf_counter(), time.process_time() - cpu
    for number in range(rounds):
        bandit.tell(bandit.ask(), number % 2)
    each = (time.perf_counter() - reopened) / rounds
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return reopened - start, cpu, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024), each


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--distinct", action="store_true", help="no two prices are equal")
    parser.add_argument("--window", type=int)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    for rows in [1000] if options.quick else options.rows:
        with tempfile.TemporaryDirectory(dir=".") as folder:
            path = Path(folder, "run.db")
            write_log(path, rows, options.distinct)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                wall, cpu, peak, each = pool.apply(measure, (path, options.window, options.rounds))
            print(
                f"{rows:>9,} rows, {path.stat().st_size / 1e6:4.0f} MB on disk: reopen and decide "
                f"{wall:5.1f} s ({cpu:.1f} s of CPU), peak memory {peak:.0f} MB, then ask and tell "
                f"{1000 * each:.1f} ms"
            )


if __name__ == "__main__":
    main()
