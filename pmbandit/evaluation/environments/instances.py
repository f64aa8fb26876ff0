"""Grant and Leslie's hard instances as environments for `simulate`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.evaluation.environments.sources import PerTrial, per_trial
from pmbandit.theory import hard_instance


def hard_environment(
    horizon: int,
    *,
    smoothness: int = 0,
    lipschitz: float = 1.0,
    ceiling: float = 1.0,
    sigma: float = 1.0,
    column: str = "x",
) -> PerTrial:
    """Return an `environment=` in which each trial hides one bump at a uniform place in [0, 1].

    Parameters
    ----------
    horizon, smoothness, lipschitz, ceiling, sigma
        As for `theory.hard_instance`, which gives the bump's shape. The outcome is the mean reward
        plus Normal noise of standard deviation `sigma`.
    column
        The action column that holds the point in [0, 1].
    """
    shape = hard_instance(
        horizon, smoothness=smoothness, lipschitz=lipschitz, ceiling=ceiling, sigma=sigma
    )

    def draw(rng: np.random.Generator) -> Any:
        instance = replace(shape, maximizer=rng.random())

        def environment(columns: Mapping[str, Any], rng: np.random.Generator) -> tuple[Any, Any]:
            if column not in columns:
                raise DataError(
                    f"The hard instance reads {column!r}, but the columns are {list(columns)}. "
                    "Name the action with column=."
                )
            mean = instance.mean(columns[column])
            return mean, rng.normal(mean, sigma)

        return environment

    return per_trial(draw)
