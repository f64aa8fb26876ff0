"""Optimisers to pass as `optimizer=`, or to call from one's own.

Each takes any action set. They differ on continuous variables, and treat tables and ranges alike.
"""

from typing import Any

import numpy as np

from pmbandit.actions import ActionSet
from pmbandit.optimizers.default import search
from pmbandit.optimizers.protocol import Objective


def auto(f: Objective, actions: ActionSet, rng: np.random.Generator) -> dict[str, Any]:
    """Solve exactly where f_θ is linear, and otherwise search. This is the default."""
    return search(f, actions, rng, "auto", thorough=False).action


def thorough(f: Objective, actions: ActionSet, rng: np.random.Generator) -> dict[str, Any]:
    """Do as `auto` does, with denser scans, more starts and higher limits on enumeration."""
    return search(f, actions, rng, "auto", thorough=True).action


def linear_program(f: Objective, actions: ActionSet, rng: np.random.Generator) -> dict[str, Any]:
    """Solve exactly, by HiGHS or a closed form.

    Raises a `ModelError` unless f_θ is linear in the action, or an increasing function of that.
    """
    return search(f, actions, rng, "linear", thorough=False).action


def gradient_search(f: Objective, actions: ActionSet, rng: np.random.Generator) -> dict[str, Any]:
    """Scan the set, climb from its peaks, and finish with L-BFGS-B or SLSQP."""
    return search(f, actions, rng, "gradient", thorough=False).action


def global_search(f: Objective, actions: ActionSet, rng: np.random.Generator) -> dict[str, Any]:
    """Scan the set and run differential evolution, never asking for a gradient."""
    return search(f, actions, rng, "evolution", thorough=False).action
