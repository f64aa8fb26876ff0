"""The search that suits each action set."""

import numpy as np

from pmbandit.actions import ActionSet, Box, Choice, Finite
from pmbandit.errors import DataError
from pmbandit.optimizers.line import search_line
from pmbandit.optimizers.multistart import search_region
from pmbandit.optimizers.protocol import Objective, Optimizer
from pmbandit.optimizers.regions import Cube
from pmbandit.optimizers.scores import best_row, one_row, total


def maximize(
    f: Objective,
    actions: ActionSet,
    rng: np.random.Generator,
    *,
    optimizer: Optimizer | None = None,
    thorough: bool = False,
) -> tuple[Choice, float]:
    """Give the best choice in a set, and f_θ there (for several rows, their sum)."""
    if optimizer is not None:
        choice = actions.locate(optimizer(f, actions, rng))
    elif isinstance(actions, Finite):
        position, value = best_row(f, actions.columns, rng)
        return actions.row(position), value
    elif isinstance(actions, Box) and not any(
        isinstance(b, range) for b in actions.bounds.values()
    ):
        g, name = f.predictor, actions.names[0]
        lower, upper = actions.bounds[name]
        if len(actions.names) == 1 and np.ndim(lower) == 0:
            point = search_line(lambda x: g({name: x}), float(lower), float(upper), rng, thorough)
            choice = Choice({name: point}, None)
        else:
            cube = Cube(actions)
            columns = cube.columns(search_region(g, cube, rng, thorough)[None])
            choice = actions.locate({name: column[0] for name, column in columns.items()})
    else:
        raise DataError(f"There is no default optimizer for {actions!r}. Pass optimizer=.")
    if actions.several:
        return choice, total(f(choice.action))
    return choice, float(f(one_row(choice.action))[0])
