"""Before the first row, the posterior is the prior, and a forward draw of it is exact."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.rows.table import Table
from pmbandit.samplers.chain import Chain
from pmbandit.samplers.protocol import CHAINS, Draw, Draws
from pmbandit.samplers.target import Target

_NO_TRANSITION: dict[str, Any] = {
    "diverging": False,
    "acceptance_rate": 1.0,
    "n_steps": 0,
    "step_size": math.nan,
}


class ForwardChain(NamedTuple):
    model: CompiledModel
    first_chain: Callable[[Table, np.random.Generator, np.ndarray | None], Chain]
    """Opens a chain on a table, given further positions for its search."""

    def condition(
        self,
        before: Table,
        change: Table,
        rng: np.random.Generator,
        hints: np.ndarray | None = None,
    ) -> Chain:
        return self.first_chain(before.joined(change), rng, hints)

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["ForwardChain | Chain", Draw]:
        thetas, positions = self.model.prior.exact(1, rng)
        if not len(thetas):
            return self.first_chain(table, rng, None).draw(table, rng)
        log_density = Target(self.model, table).log_densities(positions).item()
        counts = {"reached_max_treedepth": False, "transitions": 0, "repairs": 0}
        return self, Draw(thetas[0], {"lp": log_density, **_NO_TRANSITION, **counts})

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        thetas, positions = self.model.prior.exact(CHAINS * draws, rng)
        if len(thetas) < CHAINS * draws:
            return self.first_chain(table, rng, None).sample(table, draws, rng)
        log_densities = Target(self.model, table).log_densities(positions).reshape(CHAINS, draws)
        others = _NO_TRANSITION | {"energy": math.nan, "tree_depth": 0}
        statistics = {name: np.full(log_densities.shape, value) for name, value in others.items()}
        return Draws(thetas.reshape(CHAINS, draws, -1), {"lp": log_densities, **statistics})
