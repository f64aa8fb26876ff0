"""Samplers that are functions ``(target, position, rng)``, such as those of `pmbandit.approximate`.

Nothing can check that such a function follows the posterior, so its decisions are approximate.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pmbandit.errors import DataError, ModelError, SamplerError
from pmbandit.model import CompiledModel
from pmbandit.rows.table import Table, empty_table
from pmbandit.samplers.initial import find_start, scattered
from pmbandit.samplers.kernels.density import GRADIENT, LOG_LIKELIHOOD, LOG_PRIOR, evaluate_each
from pmbandit.samplers.protocol import Draw, Draws, SamplerState, Step
from pmbandit.samplers.target import Target


class LogPosterior:
    """The `target` that a sampler of your own is given.

    A *position* is a vector that holds every free variable on PyMC's unconstrained scale, in the
    model's order.

    Attributes
    ----------
    size
        The length of a position.
    rows
        The number of rows. With several outcomes, each has rows of its own, one after another.
    cache
        A dict that lasts until the rows change, for a fit that several draws can share.
    doubt
        Set it to a sentence to give this draw a `SamplerWarning`, and mark it as doubtful.
    """

    def __init__(self, target: Target, witness: np.ndarray, cache: dict[Any, Any]) -> None:
        self.size, self.rows, self.cache = target.size, len(target.table), cache
        self.doubt: str | None = None
        self._target, self._density, self._witness = target, target.density(), witness

    def logp_and_grad(self, position: Any, weights: Any = None) -> tuple[float, np.ndarray]:
        """Return the log posterior at a position, up to a constant, and its gradient.

        `weights` multiply the rows' log likelihoods, in the order in which the rows were learnt.
        Where the density is zero or undefined, the result is -inf with a gradient of 0.
        """
        positions = np.array([position], dtype=float)
        if positions.shape != (1, self.size):
            raise DataError(
                f"A position must have the shape ({self.size},), not {positions.shape[1:]}."
            )
        density = self._density
        if weights is not None:
            density = density._replace(table=self._weighted(weights).addresses)
        outputs = np.empty((1, GRADIENT + self.size))
        evaluate_each(density, positions, outputs)
        return outputs.item(LOG_PRIOR) + outputs.item(LOG_LIKELIHOOD), outputs[0, GRADIENT:]

    def draw_prior(self, rng: np.random.Generator) -> np.ndarray:
        """Return a position drawn from the prior; under a flat one, one near the initial point."""
        return scattered(self._target.model, 1, rng)[0]

    def allowed_position(self) -> np.ndarray:
        """Return some position whose density is positive, for when new rows rule out the last."""
        return self._witness.copy()

    def _weighted(self, weights: Any) -> Table:
        weights = np.asarray(weights, dtype=float)
        if weights.shape != (self.rows,):
            raise DataError(
                f"weights must have one number for each of the {self.rows} rows, but has the "
                f"shape {weights.shape}."
            )
        if not weights.any():
            return self._no_rows
        start, pairs = 0, zip(self._copy.used()[:-1], self._target.table.used(), strict=False)
        for (copied, *_), (own, *_) in pairs:
            np.multiply(own, weights[start : start + len(own)], out=copied)
            start += len(own)
        return self._copy

    @cached_property
    def _copy(self) -> Table:
        """The rows, with weights that may be overwritten."""
        return self._target.table.scaled(1.0, potentials=True)

    @cached_property
    def _no_rows(self) -> Table:
        return empty_table(self._target.model.schema, potentials=True)


@dataclass(frozen=True, eq=False)
class FunctionSampler:
    step: Step

    def start(
        self, model: CompiledModel, table: Table, rng: np.random.Generator
    ) -> "FunctionChain":
        for slot in (slot for slot in model.layout.slots if slot.is_discrete):
            raise ModelError(
                f"{slot.name!r} is discrete, and a sampler that is a function moves only "
                "continuous variables. Use sampler='smc', or sum that variable out."
            )
        witness = find_start(Target(model, table), rng)
        return FunctionChain(self.step, model, scattered(model, 1, rng)[0], witness, {})


class FunctionChain(NamedTuple):
    step: Step
    model: CompiledModel
    position: np.ndarray
    """What the function last returned, or at first a draw of the prior."""
    witness: np.ndarray
    """A position that explains every row, which shows that the rows are possible."""
    cache: dict[Any, Any]

    def condition(self, before: Table, change: Table, rng: np.random.Generator) -> "FunctionChain":
        witness = self.witness
        if not Target(self.model, change).allows(witness[None]).item():
            witness = find_start(Target(self.model, before.joined(change)), rng)
        return self._replace(witness=witness, cache={})

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["FunctionChain", Draw]:
        target = LogPosterior(Target(self.model, table), self.witness, self.cache)
        returned = self.step(target, self.position.copy(), rng)
        position = _checked(returned, target.size)
        theta = self.model.constrain(position)
        if not np.isfinite(theta).all():
            raise SamplerError(
                f"The sampler returned a position at which θ is {self.model.layout.show(theta)}. "
                "If it takes steps, make them smaller."
            )
        diagnostics = {"lp": target.logp_and_grad(position)[0], "approximate": True}
        return self._replace(position=position), Draw(theta, diagnostics, target.doubt)

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        chain, thetas, doubt = self, [], None
        for _ in range(draws):
            chain, draw = chain.draw(table, rng)
            thetas.append(draw.theta)
            doubt = doubt or draw.doubt
        return Draws(np.array([thetas]), {}, doubt)


def carried_on(old: SamplerState | None, new: SamplerState | None) -> SamplerState | None:
    """Give a function its last position, even where drift has started its chain anew."""
    if isinstance(old, FunctionChain) and isinstance(new, FunctionChain):
        return new._replace(position=old.position, cache={})
    return new


def _checked(returned: Any, size: int) -> np.ndarray:
    try:
        position = np.array(returned, dtype=float)
    except (TypeError, ValueError):
        position = np.empty(())
    if position.shape != (size,):
        raise DataError(
            f"The sampler must return a position, which is a vector of {size} numbers, and not "
            f"{returned!r:.80}."
        )
    return position
