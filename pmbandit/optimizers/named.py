"""Optimisers to pass as `optimizer=`, or to call from one's own.

Each takes any action set. They differ on continuous variables, and treat tables and ranges alike.
"""

from typing import Any

import numpy as np

from pmbandit.optimizers.protocol import AUTO, THOROUGH, Effort, Objective


def auto(f: Objective, actions: Any, rng: np.random.Generator) -> dict[str, Any]:
    """Solve exactly where f_θ is linear, and otherwise search. This is the default."""
    return actions._search(f, rng, AUTO)[0].action


def thorough(f: Objective, actions: Any, rng: np.random.Generator) -> dict[str, Any]:
    """Do as `auto` does, with denser scans, more starts and higher limits on enumeration."""
    return actions._search(f, rng, THOROUGH)[0].action


def linear_program(f: Objective, actions: Any, rng: np.random.Generator) -> dict[str, Any]:
    """Solve exactly, by HiGHS or a closed form.

    Raises a `ModelError` unless f_θ is linear in the action, or an increasing function of that.
    """
    return actions._search(f, rng, Effort("linear"))[0].action


def gradient_search(f: Objective, actions: Any, rng: np.random.Generator) -> dict[str, Any]:
    """Scan the set, climb from its peaks, and finish with L-BFGS-B or SLSQP."""
    return actions._search(f, rng, Effort("gradient"))[0].action


def global_search(f: Objective, actions: Any, rng: np.random.Generator) -> dict[str, Any]:
    """Scan the set and run differential evolution, never asking for a gradient."""
    return actions._search(f, rng, Effort("evolution"))[0].action
