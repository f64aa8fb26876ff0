"""Time a stored round, the reopening of a long log, and the rate of workers that share one.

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
from timeit import timeit

import numpy as np
import pymc as pm

import pmbandit as pb

GRID = np.linspace(1, 20, 39)
LAG = 0.0048
COPIED = "context, action_set, position, value, doubtful, theta, token"
"""The fields that every made-up decision takes from a real one."""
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


def write_rows(path, rows, is_distinct, has_keys=False):
    rng = np.random.default_rng(rows)
    prices = rng.uniform(1, 20, rows) if is_distinct else rng.choice(GRID, rows)
    sales = rng.binomial(1, 1 / (1 + np.exp(0.4 * prices - 3.5)))
    with closing(sqlite3.connect(path)) as file, file:
        query = f"SELECT decision, time, {COPIED} FROM events WHERE kind = 'ask'"
        ((last, now, *rest, token),) = file.execute(f"{query} ORDER BY decision DESC LIMIT 1")

        def events():
            for number, (price, sold) in enumerate(
                zip(prices, sales.tolist(), strict=True), last + 1
            ):
                key = json.dumps(str(number)) if has_keys else None
                yield now, "ask", number, json.dumps({"price": [price]}), key, *rest, token
                told = json.dumps({"price": [price], "sold": [sold]})
                yield now, "tell", number, told, None, *[None] * len(rest), token

        fields = f"time, kind, decision, data, key, {COPIED}"
        file.executemany(f"INSERT INTO events ({fields}) VALUES (?{', ?' * 11})", events())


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
    pricing_bandit(path, window=options.window).ask()
    for name, count in {"first opening": rows - later, "reopening": later}.items():
        write_rows(path, count, options.distinct)
        with SPAWN.Pool(1) as pool:
            seconds, peak = pool.apply(time_opening, (path, options.window))
        size = path.stat().st_size / 1e6
        print(f"{rows:>9,} rows, {size:4.0f} MB on disk, {name}: {seconds:5.1f} s, {peak:.0f} MB")


def one_round(folder, rounds):
    """Time an `ask` and its `tell` beside the least that they could take, in turns."""
    with pm.Model() as model:  # A cheap model, so that the store's share is at its largest.
        arm, sold = (pm.Data(name, np.zeros(0, dtype=int)) for name in ("arm", "sold"))
        pm.Bernoulli("purchase", pm.Beta("p", 1, 1, shape=3)[arm], observed=sold)
    stored, unstored = (
        pb.Bandit(model, {"arm": [0, 1, 2]}, storage=storage, random_seed=1)
        for storage in (folder / "rounds.db", None)
    )
    rng = np.random.default_rng(1)

    def play_arms(bandit):
        decision = bandit.ask()
        bandit.tell(decision, int(rng.random() < 0.1 * (1 + decision.index)))

    with closing(sqlite3.connect(folder / "bare.db", isolation_level=None)) as bare:
        bare.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "CREATE TABLE events (data TEXT)"
        )
        work = {
            "stored": lambda: play_arms(stored),
            "unstored": lambda: play_arms(unstored),
            "two bare commits": lambda: [
                bare.execute("INSERT INTO events VALUES (?)", ["x" * 200]) for _ in range(2)
            ],
        }
        times = {name: [] for name in work}
        for _ in range(5):
            for name, call in work.items():
                times[name].append(1000 * timeit(call, number=rounds) / rounds)
    ours, *least = (np.median(each) for each in times.values())
    print(", ".join(f"{name}: {np.median(each):.2f} ms" for name, each in times.items()))
    print(f"A stored round takes {ours / sum(least):.1f} times as long as the other two together.")


def finding_keys(folder, rows):
    """Time a repeated `ask` for keys that only the database's index holds."""
    path, rng = folder / f"{rows} keys.db", np.random.default_rng(1)
    pricing_bandit(path).ask()
    write_rows(path, rows, is_distinct=False, has_keys=True)
    bandit = pricing_bandit(path)
    seconds = timeit(lambda: bandit.ask(key=int(rng.integers(1, rows))), number=300) / 300
    print(f"{rows:>9,} keys: a repeated ask takes {1000 * seconds:.2f} ms")


def play(bandit, rng):
    decision = bandit.ask()
    bandit.tell(decision, int(rng.logistic() < 3.5 - 0.4 * decision.action["price"]))


def serve(storage, barrier, seconds):
    rehearsal, rng = pricing_bandit(None), np.random.default_rng()
    for _ in range(40):  # Enough to prepare the model's check too.
        play(rehearsal, rng)
    bandit = pricing_bandit(storage)
    barrier.wait()
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        play(bandit, rng)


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
    parser.add_argument("--keys", type=int, nargs="*", default=[10_000, 300_000])
    parser.add_argument("--distinct", action="store_true", help="no two prices are equal")
    parser.add_argument("--window", type=int)
    parser.add_argument("--workers", type=int, nargs="*", default=[1, 2, 8])
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--postgres", metavar="ADDRESS", help="a database to add experiments to")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    if options.quick:
        options.rows, options.keys, options.workers, options.seconds = [1000], [1000], [1], 0.2
    with tempfile.TemporaryDirectory(dir=".") as folder:
        one_round(Path(folder), 5 if options.quick else 500)
        for rows in options.rows:
            reopening(Path(folder), rows, options)
        for rows in options.keys:
            finding_keys(Path(folder), rows)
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
