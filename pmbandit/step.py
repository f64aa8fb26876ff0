"""One round of Thompson sampling, as a pure function."""

import hashlib
import weakref
from typing import Any

import numpy as np

from pmbandit.bandit import Bandit
from pmbandit.decision import Decision
from pmbandit.model import CompiledModel, compile_model
from pmbandit.optimizers import Optimizer
from pmbandit.problem import Problems
from pmbandit.reports.check.watch import next_check
from pmbandit.samplers.protocol import SamplerOption
from pmbandit.seeds import RandomSeed, seed_sequence

_checked_sizes = weakref.WeakKeyDictionary[CompiledModel, int]()
"""The length of the history with which each model was last checked."""


def thompson_step(
    model: Any,
    actions: Any,
    history: Any = None,
    *,
    context: Any = None,
    reward: Any = None,
    sampler: SamplerOption = "auto",
    optimizer: Optimizer | None = None,
    random_seed: RandomSeed = None,
) -> Decision:
    """Condition a model on its history, draw θ once, and choose the best action under it.

    The arguments are those of `Bandit` and of its `ask`. A call reuses the compiled model and
    nothing else, so for many rounds a `Bandit` is far cheaper.

    The history and the context are mixed into the seed: the same arguments repeat the same
    decision, and ``random_seed=42`` inside a loop still explores. As the history grows, it
    checks the model as a `Bandit` does, and gives a `ModelWarning` if that fails.
    """
    compiled = compile_model(model, reward)
    problem = Problems(compiled, actions)(context)
    known = np.vstack([compiled.rows.read_history(history), problem.row])
    # Equal numbers must have equal bytes, and NaN and zero each have several forms.
    digest = hashlib.sha256((np.nan_to_num(known, nan=np.inf) + 0.0).tobytes()).digest()
    entropy = [*seed_sequence(random_seed).generate_state(4).tolist(), int.from_bytes(digest)]
    seed = np.random.SeedSequence(entropy)
    bandit = Bandit(compiled, None, history, sampler=sampler, optimizer=optimizer, random_seed=seed)
    size, checked = len(known) - 1, _checked_sizes.get(compiled, 0)
    if checked <= size < next_check(checked):
        bandit._watch.skip_to(size)
    else:
        _checked_sizes[compiled] = size
    return bandit.ask(context, actions=problem.actions.set)
