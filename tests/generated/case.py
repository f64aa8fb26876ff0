"""A model with a history, and the posterior that they are known to give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pymc as pm

import pmbandit as pb

Arrays = Mapping[str, np.ndarray]


class Oracle(Protocol):
    effective_size: float
    """The number of independent draws that would be as accurate."""

    def scores(self, theta: Arrays, rng: np.random.Generator) -> Arrays:
        """Map draws to quantities that are each standard Normal under the posterior."""

    def draw(self, count: int, rng: np.random.Generator) -> Arrays:
        """Return independent posterior draws of every free variable."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Case:
    """One generated problem.

    Attributes
    ----------
    key
        The seed and the index that it was made from.
    summary, description
        The model and its history, in a line and in full.
    build
        Makes the PyMC model, whose reward is the Deterministic "f".
    size
        The number of parameters.
    finer_oracle
        Computes the oracle again with far more effort, if it is not a closed form.
    replaced
        How many models were put aside before this one, because their oracles did not converge.
    """

    key: tuple[int, int]
    summary: str
    description: str
    build: Callable[[], pm.Model]
    size: int
    actions: Arrays
    history: Arrays
    oracle: Oracle
    finer_oracle: Callable[[], Oracle] | None = None
    replaced: int = 0

    @cached_property
    def model(self):
        """Built once, so that all bandits share one compile."""
        return self.build()

    def rows(self, start, stop):
        return {name: values[start:stop] for name, values in self.history.items()}

    def bandit(self, history, **options):
        return pb.Bandit(self.model, self.actions, history, reward="f", **options)


def stacked(thetas):
    """Turn a list of `Decision.theta` into one array a variable, with the draws first."""
    return {name: np.array([theta[name] for theta in thetas], float) for name in thetas[0]}
