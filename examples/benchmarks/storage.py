"""Time the reopening of a long log, and the decisions a second of workers that share one.

Each long log has one decision and one outcome a row. It is written straight into the file, since
playing a million rounds would take far longer than what is measured. A fresh process then compiles
the model, and times `Bandit(storage=...)` with its first `ask`. The first opening reads every event
and leaves a checkpoint. Before the second, the log grows by nearly all that a checkpoint may lag.
"""

import argparse
import json
import multiprocessing
import resource
import sqlite3
import sys
import tempfile
import time
import uuid
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pymc as pm

import pmbandit as pb

GRID = np.linspace(1, 20, 39)
LAG = 0.0048
SPAWN = multiprocessing.get_context("spawn")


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


def write_rows(path, rows, is_distinct):
    rng = np.random.default_rng(rows)
    prices = rng.uniform(1, 20, rows) if is_distinct else rng.choice(GRID, rows)
    sales = rng.binomial(1, 1 / (1 + np.exp(0.4 * prices - 3.5)))
    with closing(sqlite3.connect(path)) as file, file:
        query = "SELECT * FROM events WHERE kind = 'ask' ORDER BY decision DESC LIMIT 1"
        ((_, now, _, last, _, *rest, token),) = file.execute(query)

        def events():
            for number, (price, sold) in enumerate(
                zip(prices, sales.tolist(), strict=True), last + 1
            ):
                yield None, now, "ask", number, json.dumps({"price": [price]}), *rest, token
                told = json.dumps({"price": [price], "sold": [sold]})
                yield None, now, "tell", number, told, *[None] * len(rest), token

        file.executemany(f"INSERT INTO events VALUES (?{', ?' * 14})", events())


def compile_model():
    warm = pricing_bandit(None)
    warm.tell(warm.ask(), 1)


def time_opening(path, window):
    compile_model()
    start = time.perf_counter()
    pricing_bandit(path, window=window).ask()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - start, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def reopening(folder, rows, options):
    path, later = folder / f"{rows}.db", round(LAG * rows)
    pricing_bandit(path).ask()
    for name, count in {"first opening": rows - later, "reopening": later}.items():
        write_rows(path, count, options.distinct)
        with SPAWN.Pool(1) as pool:
            seconds, peak = pool.apply(time_opening, (path, options.window))
        size = path.stat().st_size / 1e6
        print(f"{rows:>9,} rows, {size:4.0f} MB on disk, {name}: {seconds:5.1f} s, {peak:.0f} MB")


def serve(storage, barrier, seconds):
    compile_model()
    bandit, rng = pricing_bandit(storage), np.random.default_rng()
    barrier.wait()
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        decision = bandit.ask()
        bandit.tell(decision, int(rng.logistic() < 3.5 - 0.4 * decision.action["price"]))


def throughput(storage, count, seconds):
    bandit, barrier = pricing_bandit(storage), SPAWN.Barrier(count)
    workers = [SPAWN.Process(target=serve, args=(storage, barrier, seconds)) for _ in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    return len(bandit.history) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--distinct", action="store_true", help="no two prices are equal")
    parser.add_argument("--window", type=int)
    parser.add_argument("--workers", type=int, nargs="*", default=[1, 2, 8])
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--postgres", metavar="ADDRESS", help="a database to add experiments to")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    if options.quick:
        options.rows, options.workers, options.seconds = [1000], [1], 0.2
    with tempfile.TemporaryDirectory(dir=".") as folder:
        for rows in options.rows:
            reopening(Path(folder), rows, options)
        for count in options.workers:
            stores = {"SQLite": Path(folder, f"{count} workers.db")}
            if address := options.postgres:
                joint = "&" if "?" in address else "?"
                stores["PostgreSQL"] = f"{address}{joint}experiment=benchmark-{uuid.uuid4().hex}"
            for name, storage in stores.items():
                rate = throughput(storage, count, options.seconds)
                print(f"{name}, {count} workers: {rate:.0f} decisions a second, each one told")


if __name__ == "__main__":
    main()
