"""Simulation-based calibration under a bandit's own adaptive data."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from pmbandit.actions.covering import random_rows
from pmbandit.errors import SamplerWarning
from pmbandit.evaluation.environments.kinds import draw_truth, outcomes_of
from pmbandit.evaluation.environments.sources import as_contexts, as_offers
from pmbandit.evaluation.simulation.offers import Offers
from pmbandit.evaluation.verdict import Calibration
from pmbandit.model import CompiledModel, compile_model
from pmbandit.optimizers import Optimizer
from pmbandit.options import MOST_DRAWS, require_cells, require_count
from pmbandit.policies import Observation
from pmbandit.policies.rounds import RoundReader
from pmbandit.posterior import Posterior
from pmbandit.problem import Problem
from pmbandit.progress import directly, tracked
from pmbandit.rows.columns import listed
from pmbandit.rows.reader import check_complete
from pmbandit.rules.agent import Agent
from pmbandit.rules.deciding import decide
from pmbandit.samplers.protocol import SamplerOption
from pmbandit.seeds import RandomSeed, seed_sequence

_RANKED_ACTIONS = 3
_LIKELIHOODS = ("log likelihood of the history", "log likelihood of the newest row")
_MOST_RANKS = 10**7


@directly()
def calibrate(
    model: Any,
    actions: Any,
    *,
    rounds: Sequence[int] = (1, 10, 100),
    trials: int = 200,
    draws: int = 19,
    contexts: Any = None,
    reward: Any = None,
    rule: Any = None,
    sampler: SamplerOption = "auto",
    optimizer: Optimizer | None = None,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> Calibration:
    """Check that a bandit's draws on this model come from its posterior.

    Each trial draws a true θ from the prior and plays the rule against it. However the
    actions were chosen, the truth is then one more posterior draw, so its rank among the bandit's
    draws is uniform. Ranks are taken for every element of θ and, since a sampler that ignores its
    data passes on those, for the log likelihood of the history and of the newest row.

    Parameters
    ----------
    model, reward, rule, sampler, optimizer, random_seed
        As for `Bandit`. Rows that the model holds are not used.
    actions, contexts
        As for `simulate`. The contexts must have every column that is neither an action nor an
        outcome.
    rounds
        The numbers of outcomes after which ranks are taken.
    trials
        The number of independent truths.
    draws
        How many draws the truth is ranked among. They are the ones that `ask` would make.
    progressbar
        Whether to count the trials, once they have taken a few seconds.
    """
    compiled = compile_model(model, reward)
    agent = Agent(rule, optimizer)
    actions, contexts = as_offers(compiled, actions), as_contexts(compiled, contexts)
    stops = sorted(
        set(np.ravel(listed(rounds, "rounds") if np.iterable(rounds) else rounds).tolist())
    )
    for stop in stops or [None]:
        require_count("Each of rounds", stop, 1)
    require_count("trials", trials, 20)
    require_count("draws", draws, 3, MOST_DRAWS)
    names = [*_element_names(compiled), *_LIKELIHOODS]
    require_cells("ranks", _MOST_RANKS, rounds=len(stops), quantities=len(names), trials=trials)

    ranks = np.empty((2, len(stops), len(names), trials), dtype=np.int32)
    seeds, doubts = seed_sequence(random_seed).spawn(trials), 0
    for trial in tracked(range(trials), "Calibrating") if progressbar else range(trials):
        rng, prior = np.random.default_rng(seeds[trial]), Posterior.of(compiled, sampler)
        offers, foresight = (
            Offers(compiled, actions, contexts, own, own)
            for own in map(np.random.default_rng, 2 * seeds[trial].spawn(1))
        )
        truth, _ = draw_truth(compiled, {}, foresight.foreseen(compiled, stops[-1]), rng)
        with warnings.catch_warnings(record=True, action="always", category=SamplerWarning) as seen:
            for stop, values in enumerate(_play(agent, prior, truth, offers, stops, draws, rng)):
                ranks[:, stop, :, trial] = _rank(0, values, rng), _rank(1, values, rng)
        doubts += sum(issubclass(warning.category, SamplerWarning) for warning in seen)

    coords = {"round": stops, "quantity": names, "trial": np.arange(trials)}
    of_truth, of_first = (xr.DataArray(kind, coords, tuple(coords), "rank") for kind in ranks)
    return Calibration(of_truth, of_first, draws, doubts)


def _play(
    agent: Agent,
    posterior: Posterior,
    truth: np.ndarray,
    offers: Offers,
    stops: Sequence[int],
    draws: int,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """At each stop, yield the ranked quantities of the truth and then of each draw."""
    model, reader = posterior.model, RoundReader(posterior.model)
    history = []  # Kept apart from the sampler's rows, which may be what is at fault.
    for number in range(1, stops[-1] + 1):
        actions, context = offers.next_round()
        problem = reader.problem(actions, context)
        posterior, selection = decide(agent, posterior, problem, number - 1, rng)
        rows = problem.rows(selection.choice)
        model.rows.check_indices(rows, "the contexts")
        rows = model.draw_outcomes(truth, rows, rng)
        if number == 1:
            check_complete(model.schema, rows, "the contexts")
        posterior = posterior.conditioned(rows, rng)
        history.append(rows)
        if offers.past is not None:
            outcomes = outcomes_of(model, rows)
            outcome = outcomes if actions.several else {n: v[0] for n, v in outcomes.items()}
            offers.past.add(Observation(actions, *selection.choice, context, outcome))
        if number in stops:
            probed, found = posterior, [truth]
            for _ in range(draws):  # The bandit itself goes on as if nobody had looked.
                probed, draw = probed.drawn(rng)
                found.append(draw.theta)
            thetas = model.layout.stacked(found)
            by_row = model.likelihood.of_rows(thetas, np.concatenate(history))
            likelihoods = by_row.sum(axis=1), by_row[:, -len(rows) :].sum(axis=1)
            yield np.column_stack([_elements(problem, thetas, rng), *likelihoods])


def _elements(problem: Problem, thetas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A Gaussian process is ranked by the reward that it gives at random actions."""
    if not problem.model.processes:
        return thetas
    actions, fixed = problem.actions, thetas[:, : problem.model.layout.slots[-1].span.start]
    rows = np.where(actions.is_filled, random_rows(actions, _RANKED_ACTIONS, rng), problem.row)
    return np.hstack([fixed, problem.row_rewards(thetas, rows)])


def _rank(place: int, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rank one row of `values` among all of them, column by column, breaking ties at random."""
    equal = (values == values[place]).sum(axis=0)
    return (values < values[place]).sum(axis=0) + rng.integers(np.maximum(equal, 1))


def _element_names(model: CompiledModel) -> Iterator[str]:
    for slot in model.layout.fixed_slots:
        for index in np.ndindex(slot.shape):
            yield f"{slot.name}[{', '.join(map(str, index))}]" if index else slot.name
    if model.processes:
        yield from (f"reward at random action {number + 1}" for number in range(_RANKED_ACTIONS))
