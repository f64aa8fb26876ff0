"""What an optimiser is handed, and what it hands back."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from pmbandit.errors import DataError, ModelError


class Objective(Protocol):
    """f_θ for one θ and one context, as a function of the action columns alone."""

    def __call__(self, columns: Mapping[str, Any], /) -> np.ndarray:
        """Score a batch of candidates: each column has one entry a candidate.

        Raises a `ModelError` that names the candidate if a score is NaN.
        """

    def gradient(self, columns: Mapping[str, Any], /) -> Mapping[str, np.ndarray]:
        """Give each continuous column's gradient, in that column's shape.

        Entries may be infinite or NaN. A column in which f_θ has no gradient gets zeros.
        """

    @property
    def predictor(self) -> "Objective":
        """f_θ without its outer increasing links, or f_θ itself where it has none.

        It has the same maximiser, and does not saturate.
        """

    def is_linear(self, names: Collection[str], /) -> bool:
        """Say whether f_θ is surely affine in these columns, with the others held fixed."""


Optimizer = Callable[[Objective, Any, np.random.Generator], Mapping[str, Any]]
"""A function ``(f, actions, rng)`` that returns the best action, as a mapping by column."""


class Effort(NamedTuple):
    """How a built-in search treats continuous variables."""

    method: Literal["auto", "linear", "gradient", "evolution"] = "auto"
    thorough: bool = False
    """Whether a search that is not exact spends about ten times as much."""

    @property
    def factor(self) -> int:
        """What the limits on enumeration, and the number of starts, are multiplied by."""
        return 8 if self.thorough else 1

    def may_solve(self, f: Objective, names: Collection[str]) -> bool:
        """Say whether to try for an exact maximum, as of an affine f."""
        return self.method in ("auto", "linear") and f.is_linear(names)

    def require_search(self, names: Collection[str]) -> None:
        if self.method == "linear":
            raise ModelError(
                f"linear_program needs a reward that is linear in {list(names)} with finite "
                "coefficients, or an increasing function of one. Leave optimizer= out to search."
            )


AUTO, THOROUGH = Effort(), Effort(thorough=True)


def require_optimizer(optimizer: Any) -> None:
    if optimizer is not None and not callable(optimizer):
        raise DataError(
            f"optimizer must be a function (f, actions, rng), not {optimizer!r}. "
            "pmbandit.optimizers has some."
        )
