"""Search a region by the method that was asked for."""

from collections.abc import Collection

import numpy as np

from pmbandit.errors import ModelError
from pmbandit.optimizers.multistart import (
    search_region,
    search_with_gradients,
    search_without_gradients,
)
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.optimizers.regions import Region


def may_solve(f: Objective, names: Collection[str], effort: Effort) -> bool:
    """Say whether to try for an exact maximum, as of an affine f."""
    return effort.method in ("auto", "linear") and f.is_linear(names)


def require_search(names: Collection[str], effort: Effort) -> None:
    if effort.method == "linear":
        raise ModelError(
            f"linear_program needs a reward that is linear in {list(names)} with finite "
            "coefficients, or an increasing function of one. Leave optimizer= out to search."
        )


def search_continuous(
    f: Objective, region: Region, rng: np.random.Generator, effort: Effort
) -> dict[str, np.ndarray]:
    if len(region.centre) == 0:
        point = region.centre
    elif effort.method == "auto":
        point = search_region(f, region, rng, effort.thorough)
    elif effort.method == "gradient":
        point, _ = search_with_gradients(f, region, rng, effort.thorough)
    else:
        point = search_without_gradients(f, region, rng)
    return {name: rows[0] for name, rows in region.columns(point[None]).items()}
