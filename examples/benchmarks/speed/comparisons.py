"""The comparisons. Each yields `(label, ours, theirs)` in seconds, once for every repeat."""

import inspect
import os
import resource
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

import numpy as np
import pandas as pd
import players
import problems
import psutil
from scipy.special import expit
from threadpoolctl import threadpool_limits

import pmbandit as pb


def seconds(play, rounds=1):
    """Return the mean time of a round."""
    start = perf_counter()
    for _ in range(rounds):
        play()
    return (perf_counter() - start) / rounds


def interleaved(ours, theirs, rounds):
    """Alternate two players in tenths of a run, so that both meet the same noise."""
    return np.mean([[seconds(p, rounds // 10) for p in (ours, theirs)] for _ in range(10)], axis=0)


def instances(build, size, rng):
    """Yield new truths on one model, which has been compiled beforehand."""
    first = build(rng)
    seconds(players.pmbandit(first, rng), 20)
    for _ in range(size.repeats):
        yield replace(build(rng), model=first.model)


def against_peer(label, build, peer, size, rng):
    for problem in instances(build, size, rng):
        pair = players.pmbandit(problem, rng), peer(problem, rng)
        yield label, *interleaved(*pair, size.rounds(1000))


def against_sampling(label, build, rounds, size, rng, *, with_others=False):
    """Compare a round's mean cost with one call that samples the first half of its history."""
    for repeat, problem in enumerate(instances(build, size, rng)):
        play = players.pmbandit(problem, rng)
        ours = seconds(play, size.rounds(rounds))
        history = play.bandit.history[: size.rounds(rounds) // 2]
        peers = {"pm.sample": players.pm_sample}
        if with_others:
            peers["pm.sample, frozen model"] = partial(players.pm_sample, is_frozen=True)
            peers |= {"nutpie with_data": players.nutpie} if size.has_peers else {}
        for name, peer in peers.items():
            theirs = peer(problem, history, rng)
            if repeat == 0 or with_others:
                theirs()  # Compiles.
            yield f"{label} / {name}", ours, seconds(theirs)
        if rounds > 1000 and repeat == 2:
            return


def simulation(size, rng):
    rounds = size.rounds(1000)
    for problem in instances(problems.linear, size, rng):
        options = {"horizon": rounds, "trials": 3, "cores": 1, "progressbar": False}
        run = partial(pb.simulate, problem.model, problem.actions, **options, random_seed=rng)
        turns = [
            (seconds(run) / (3 * rounds), seconds(players.numpy_loop(problem, rng), 3 * rounds))
            for _ in range(5)
        ]
        yield "a round of simulate / NumPy loop", *np.mean(turns, axis=0)


def step(size, rng):
    for problem in instances(problems.logistic, size, rng):
        play = players.pmbandit(problem, rng)
        seconds(play, size.rounds(500))
        history = play.bandit.history
        ours = partial(pb.thompson_step, problem.model, problem.actions, history, random_seed=rng)
        theirs = players.pm_sample(problem, history, rng)
        ours(), theirs()
        yield "thompson_step, logistic / pm.sample", seconds(ours, 10), seconds(theirs)


def box(size, rng):
    model, prices = problems.pricing(), rng.uniform(1, 20, 100)
    history = {"price": prices, "sold": rng.random(100) < expit(3 - 0.4 * prices)}
    sets = pb.Box(price=(1, 20)), np.linspace(1, 20, 100)
    pair = [pb.Bandit(model, s, history, reward="revenue", random_seed=1).ask for s in sets]
    interleaved(*pair, 10)
    for _ in range(size.repeats):
        yield "a decision on a Box / on 100 prices", *interleaved(*pair, size.rounds(1000))


def recommendation(size, rng):
    model, points = problems.hill(), rng.uniform(0, 1, (20, 3))
    history = {"x": points, "y": rng.normal(-((points - 0.4) ** 2).sum(axis=1), 0.3)}
    bandit = pb.Bandit(model, pb.Box(x=(np.zeros(3), 1)), history, random_seed=1)
    bandit.ask(), bandit.recommend()
    for _ in range(size.repeats):
        yield (
            "recommend on a three-dimensional Box / ask",
            seconds(bandit.recommend),
            seconds(bandit.ask, 20),
        )


def mailing(size, rng):
    """The single asks are timed on a tenth of the recipients."""
    model, lines, count = problems.mailing(), {"line": range(4)}, size.rounds(50_000)
    people = pd.DataFrame({"segment": rng.integers(6, size=count)})
    history = people[:5000].assign(line=rng.integers(4, size=len(people[:5000])))
    history["opened"] = rng.random(len(history)) < 0.2
    for _ in range(min(size.repeats, 3)):
        with tempfile.TemporaryDirectory(dir=".") as folder:
            stored, single = (
                pb.Bandit(model, lines, history, storage=path, propensities=True, random_seed=rng)
                for path in (f"{folder}/run.db", None)
            )
            contexts = iter(people.to_dict("records"))
            single.ask(next(contexts))
            theirs = count * seconds(lambda s=single, c=contexts: s.ask(next(c)), count // 10)
            ours = seconds(partial(stored.ask_batch, people, draws=1000))
        yield f"{count:,} recipients, 1,000 draws, stored / single asks", ours, theirs


RULES = [pb.rules.Greedy(), pb.rules.BayesUCB(), pb.rules.TopTwo()]
RULES += [pb.rules.InformationDirected(), pb.rules.Lookahead(horizon=1000)]


def rules(size, rng):
    for problem in instances(problems.linear, size, rng):
        for rule in RULES:
            pair = players.pmbandit(problem, rng, rule), players.pmbandit(problem, rng)
            yield (
                f"linear, {type(rule).__name__} / Thompson",
                *interleaved(*pair, size.rounds(1000)),
            )


def long_run(name, size, rng):
    problem = next(instances(getattr(problems, name), size, rng))
    late, tenth = players.pmbandit(problem, rng), size.rounds(100)
    seconds(late, 10 * tenth)
    memory = psutil.Process().memory_info().rss
    seconds(late, 990 * tenth)
    growth = (psutil.Process().memory_info().rss - memory) / 1e6
    for _ in range(size.repeats):
        early = players.pmbandit(problem, rng)
        seconds(early, 9 * tenth)
        label = f"{name}, round 100,000 (+{growth:.0f} MB) / round 1,000"
        yield label, *interleaved(late, early, max(2 * tenth, 10))


def fresh_contexts(sampler, size, rng):
    model, truth = problems.signed_contexts(), rng.normal(size=10)

    def play(bandit):
        context = rng.normal(size=10) / np.sqrt(10)
        decision = bandit.ask({"x": context})
        bandit.tell(decision, rng.normal(decision.action["arm"] * context @ truth))

    warm, timed = (pb.Bandit(model, {"arm": [-1, 1]}, sampler=sampler, random_seed=1) for _ in "ab")
    seconds(partial(play, warm), 10)
    early = seconds(partial(play, timed), size.rounds(2000))
    late = seconds(partial(play, timed), size.rounds(18_000))
    last = seconds(partial(play, timed), size.rounds(5000))
    yield f"new contexts, {sampler}: to 20,000 rows / to 2,000", 0.1 * early + 0.9 * late, early
    yield f"new contexts, {sampler}: 20,000 to 25,000 rows / to 2,000", last, early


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


WITH_PEERS = {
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
}
ALONE = {
    "sample": partial(against_sampling, "linear", problems.linear, 1000, with_others=True),
    "simulate": simulation,
    "step": step,
    "box": box,
    "recommend": recommendation,
    "mailing": mailing,
    "rules": rules,
    "long-linear": partial(long_run, "linear"),
    "long-logistic": partial(long_run, "logistic"),
    "contexts-smc": partial(fresh_contexts, "smc"),
    "contexts-nuts": partial(fresh_contexts, "nuts"),
    "contexts-auto": partial(fresh_contexts, "auto"),
    "hierarchical": partial(against_sampling, "1,000 arms", problems.hierarchical, 2000),
    "horseshoe": partial(against_sampling, "200-parameter horseshoe", problems.horseshoe, 2000),
    "start": start_up,
}


@dataclass(frozen=True)
class Size:
    repeats: int
    share: float = 1.0
    has_peers: bool = True

    def rounds(self, full):
        return max(round(full * self.share), 1)


def measure(name, size):
    """Run one comparison, and return its timings with the process's peak memory in MB."""
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        lines = list((WITH_PEERS | ALONE)[name](size, np.random.default_rng(0)))
    unit = 1 if sys.platform == "darwin" else 1024
    return lines, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
