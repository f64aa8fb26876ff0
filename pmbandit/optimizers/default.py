"""The search that suits each action set."""

from typing import Literal

import numpy as np

from pmbandit.actions import (
    ActionSet,
    Box,
    Choice,
    Ellipsoid,
    Finite,
    Paths,
    Polytope,
    Product,
    Simplex,
    TopK,
)
from pmbandit.actions.values import show
from pmbandit.errors import DataError, ModelError
from pmbandit.optimizers.lattice import search_lattice
from pmbandit.optimizers.line import search_line
from pmbandit.optimizers.linear import solve_linear
from pmbandit.optimizers.multistart import (
    search_region,
    search_with_gradients,
    search_without_gradients,
)
from pmbandit.optimizers.products import search_product
from pmbandit.optimizers.protocol import Objective, Optimizer, require_optimizer
from pmbandit.optimizers.regions import as_region, intervals
from pmbandit.optimizers.scores import any_of, best_rows, one_row, total
from pmbandit.optimizers.several import best_path, best_slate

Method = Literal["auto", "linear", "gradient", "evolution"]


def maximize(
    f: Objective,
    actions: ActionSet,
    rng: np.random.Generator,
    *,
    optimizer: Optimizer | None = None,
    thorough: bool = False,
) -> tuple[Choice, float]:
    """Give the best choice in a set, and f_θ there (for several rows, their sum).

    Parameters
    ----------
    f, actions, rng
        What to maximise, over what, and the source of random starts and tie-breaks.
    optimizer
        A function ``(f, actions, rng)`` to use instead of the default. Its answer is checked
        against the set.
    thorough
        Whether the default spends about ten times as much on a search that is not exact.
    """
    if optimizer is None:
        if isinstance(actions, Finite):
            positions, value = best_rows(f, actions.columns)
            return actions.row(any_of(positions, rng)), value
        if isinstance(actions, TopK):
            return best_slate(f, actions, rng)
        if isinstance(actions, Paths):
            return best_path(f, actions, rng)
        choice = search(f, actions, rng, "auto", thorough)
    else:
        require_optimizer(optimizer)
        choice = actions.locate(optimizer(f, actions, rng))
    if actions.several:
        return choice, total(f(choice.action))
    return choice, float(f(one_row(choice.action))[0])


def search(
    f: Objective, actions: ActionSet, rng: np.random.Generator, method: Method, thorough: bool
) -> Choice:
    """Search any set, using `method` on its continuous parts."""
    if isinstance(actions, Finite | TopK | Paths):
        return maximize(f, actions, rng)[0]

    def solve(g: Objective, part: ActionSet) -> Choice:
        return search(g, part, rng, method, thorough)

    if isinstance(actions, Product):
        return search_product(f, actions, rng, thorough, solve)
    if not isinstance(actions, Box | Simplex | Ellipsoid | Polytope):
        raise DataError(f"There is no built-in search for {show(actions)}. Pass optimizer=.")

    f = f.predictor
    is_linear = method in ("auto", "linear") and f.is_linear(actions.names)
    if is_linear and (choice := solve_linear(f, actions, rng)):
        return choice
    if isinstance(actions, Box) and len(intervals(actions)) < len(actions.names):
        return search_product(f, actions, rng, thorough, solve)
    if method == "linear":
        raise ModelError(
            f"linear_program needs a reward that is linear in {list(actions.names)} with finite "
            "coefficients, or an increasing function of one. Leave optimizer= out to search."
        )
    if isinstance(actions, Polytope) and actions.integrality.any():
        return search_lattice(f, actions, rng, thorough, solve)
    return _search_continuous(f, actions, rng, method, thorough)


def _search_continuous(
    f: Objective,
    actions: Box | Simplex | Ellipsoid | Polytope,
    rng: np.random.Generator,
    method: Method,
    thorough: bool,
) -> Choice:
    if method == "auto" and isinstance(actions, Box) and len(actions.names) == 1:
        ((name, (lower, upper)),) = intervals(actions).items()
        if lower.ndim == 0:
            best = search_line(lambda x: f({name: x}), float(lower), float(upper), rng, thorough)
            return Choice({name: best}, None)
    region = as_region(actions)
    if len(region.centre) == 0:
        point = region.centre
    elif method == "auto":
        point = search_region(f, region, rng, thorough)
    elif method == "gradient":
        point, _ = search_with_gradients(f, region, rng, thorough)
    else:
        point = search_without_gradients(f, region, rng)
    return actions.locate({name: rows[0] for name, rows in region.columns(point[None]).items()})
