"""A model's reward functions as a table, which `pmbandit.theory` can read."""

from typing import Any

import numpy as np

from pmbandit.model import compile_model
from pmbandit.options import require_cells, require_count
from pmbandit.posterior import Posterior
from pmbandit.problem import Problems
from pmbandit.samplers.protocol import SamplerOption
from pmbandit.seeds import RandomSeed, seed_sequence
from pmbandit.theory import PriorDraws

MOST_CELLS = 10**7


def tabulate_prior(
    model: Any,
    actions: Any,
    *,
    draws: int = 100,
    context: Any = None,
    reward: Any = None,
    sampler: SamplerOption = "auto",
    random_seed: RandomSeed = None,
) -> PriorDraws:
    """Draw θ from a model's prior, and tabulate f_θ over a finite action set.

    The draws come from the sampler, so unlike forward draws they respect the prior's Potentials
    and constraints. Rows that the model holds are ignored.

    Parameters
    ----------
    model, reward, sampler, random_seed
        As for `Bandit`.
    actions
        A table of actions. For a continuous set, pass a grid.
    draws
        How many functions to draw. The table may have up to ten million cells.
    context
        A value for each other column that the reward reads.

    Returns
    -------
    theory.PriorDraws
        A (draws × actions) table. Its eluder dimension is a lower bound on the model's.
    """
    require_count("draws", draws, 1)
    problem = Problems(compile_model(model, reward), actions)(context)
    count = len(problem.actions.require_table("tabulate_prior"))
    require_cells("cells", MOST_CELLS, draws=draws, actions=count)
    rng = np.random.default_rng(seed_sequence(random_seed))
    prior = Posterior.of(problem.model, sampler).covering([problem.scope])
    return PriorDraws(problem.rewards(prior.thetas(draws, rng)))
