"""What a round costs: beside peers, beside `pm.sample`, and as the work grows."""

from functools import partial

import numpy as np
import players
import problems
import psutil
from scipy.special import expit
from timing import instances, interleaved, seconds

import pmbandit as pb


def against_peer(label, build, peer, size, rng):
    for problem in instances(build, size, rng):
        pair = players.pmbandit(problem, rng), peer(problem, rng)
        yield label, *interleaved(*pair, size.rounds(1000))


def against_sampling(size, rng):
    """Compare a round with one call that samples the first half of its history."""
    peers = {"pm.sample": players.pm_sample}
    peers["pm.sample, frozen model"] = partial(players.pm_sample, is_frozen=True)
    peers |= {"nutpie with_data": players.nutpie} if size.has_peers else {}
    for problem in instances(problems.linear, size, rng):
        play = players.pmbandit(problem, rng)
        ours, history = seconds(play, size.rounds(1000)), play.bandit.history[: size.rounds(500)]
        for name, peer in peers.items():
            theirs = peer(problem, history, rng)
            theirs()  # Compiles.
            yield f"linear / {name}", ours, seconds(theirs)


def simulation(size, rng):
    rounds = size.rounds(1000)
    for problem in instances(problems.linear, size, rng):
        options = {"horizon": rounds, "trials": 3, "cores": 1, "progressbar": False}
        run = partial(pb.simulate, problem.model, problem.actions, **options, random_seed=rng)
        loops = [players.numpy_loop(problem, rng) for _ in range(5)]
        turns = [(seconds(run)[0], seconds(loop, 3 * rounds).sum()) for loop in loops]
        yield "a round of simulate / NumPy loop", *np.transpose(turns) / (3 * rounds)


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


RULES = [pb.rules.Greedy(), pb.rules.BayesUCB(), pb.rules.TopTwo()]
RULES += [pb.rules.InformationDirected(), pb.rules.Lookahead(horizon=1000)]


def rules(size, rng):
    for problem in instances(problems.linear, size, rng):
        for rule in RULES:
            pair = players.pmbandit(problem, rng, rule=rule), players.pmbandit(problem, rng)
            yield (
                f"linear, {type(rule).__name__} / Thompson",
                *interleaved(*pair, size.rounds(1000)),
            )


def hard_model(name, rounds, size, rng):
    """A run is long, so it is not repeated. The linear model shows the machine's speed."""
    builds = getattr(problems, name), problems.linear
    pair = [players.pmbandit(next(instances(build, size, rng)), rng) for build in builds]
    yield f"a round, {name} / linear", seconds(pair[0], size.rounds(rounds)), seconds(pair[1], 1000)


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
