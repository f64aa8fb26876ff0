"""A model's reward functions as a table, which `pmbandit.theory` can read."""

from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.live.rewards import require_finite, reward_table
from pmbandit.model import compile_model
from pmbandit.optimizers.offer import Offer
from pmbandit.options import require_count
from pmbandit.samplers import Belief
from pmbandit.samplers.protocol import Sampler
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
    sampler: str | Sampler = "auto",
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
    offer = Offer(compile_model(model, reward), actions)
    table, context_row = require_finite(offer, "tabulate_prior"), offer.context_row(context)
    if draws * len(table) > MOST_CELLS:
        raise DataError(
            f"{draws:,} draws on {len(table):,} actions exceed the limit of {MOST_CELLS:,} cells. "
            "Take fewer of either."
        )
    rng = np.random.default_rng(seed_sequence(random_seed))
    thetas = Belief(offer.model, sampler).thetas(draws, rng)
    return PriorDraws(reward_table([offer.objective(t, context_row) for t in thetas], table))
