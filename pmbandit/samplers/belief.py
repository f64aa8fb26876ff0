"""Rows, and a sampler that is kept in step with them."""

import inspect
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from pmbandit.errors import DataError, ModelError, SamplerError, SamplerWarning
from pmbandit.model import CompiledModel
from pmbandit.rows.compression import CompressedRows, NewRows
from pmbandit.rows.reader import to_frame
from pmbandit.rows.table import Table
from pmbandit.samplers.auto import plan_for
from pmbandit.samplers.protocol import Chain, Draw, Draws, ImpossibleRows, Sampler
from pmbandit.samplers.smc import SmcChain, handed_over


class Belief:
    """The posterior given the rows that it has learnt.

    `learn` changes the compressed rows in place. An owner whose call fails after that goes back
    with `restore`, and only then: other failures change nothing but, at most, `chain`.
    """

    def __init__(self, model: CompiledModel, sampler: Any) -> None:
        self.model = model
        self.plan = plan_for(model, sampler)
        self.chain: Chain | None = None
        self.evidence = CompressedRows(model.schema)
        self._arrivals = NewRows(model.schema)

    @property
    def table(self) -> Table:
        """The rows that `chain` is for."""
        return self.evidence.table

    @property
    def sampler(self) -> tuple[Sampler, str]:
        """The settings in use, and the reason for them."""
        if isinstance(self.chain, SmcChain) and self.chain.settings is not self.plan.sampler:
            return self.chain.settings, "it is cheaper than NUTS on a history this long"
        return self.plan.sampler, self.plan.reason

    def conditioned(
        self, rows: np.ndarray, rng: np.random.Generator, earlier: np.ndarray | None = None
    ) -> Chain | None:
        """Return the chain for `learn`, or raise if the rows cannot be taken. Changes nothing.

        The sampler meets rows at once, not at the next draw, so that a row that it cannot take
        is refused instead of spoiling every later draw.
        """
        before, change = self.evidence.table, self._arrivals.table(rows, earlier)
        try:
            if self.chain is None:
                return self.plan.sampler.start(self.model, before.joined(change), rng)
            return self.chain.condition(before, change, rng)
        except ImpossibleRows:
            raise self._impossible(before, rows, rng) from None
        except (ModelError, SamplerError):
            if self.model.prior.improper and self.chain is None:
                return None  # Later rows may make the posterior proper.
            raise

    def learn(
        self, chain: Chain | None, rows: np.ndarray, earlier: np.ndarray | None = None
    ) -> None:
        """Take in rows, with the chain that `conditioned` gave for them."""
        self.evidence.add(rows, earlier)
        self.chain = chain

    def restore(self, chain: Chain | None, rows: np.ndarray) -> None:
        """Hold exactly `rows`. `chain` is one for those rows, or None to start afresh."""
        evidence = CompressedRows(self.model.schema)
        evidence.add(rows)
        self.evidence, self.chain = evidence, chain

    def draw(self, rng: np.random.Generator) -> Draw:
        chain, table = self._started(rng), self.table
        if table.counts[0] >= self.plan.handover:
            chain = handed_over(chain, table, rng)
        self.chain, draw = chain.draw(table, rng)
        if draw.doubt:
            _warn(draw.doubt)
        return draw

    def sample(self, draws: int, rng: np.random.Generator) -> Draws:
        """Return `draws` draws in each of several chains, and leave the sampler as it was."""
        sampled = self._started(rng).sample(self.table, draws, rng)
        if sampled.doubt:
            _warn(sampled.doubt)
        return sampled

    def thetas(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` nearly independent draws of flat θ, and leave the sampler as it was."""
        pooled = self.sample(count, rng).theta.reshape(-1, self.model.layout.size)
        return pooled[:: len(pooled) // count][:count]

    def _started(self, rng: np.random.Generator) -> Chain:
        if self.chain is None:
            return self.plan.sampler.start(self.model, self.table, rng)
        return self.chain

    def _impossible(self, before: Table, rows: np.ndarray, rng: np.random.Generator) -> DataError:
        """Find the first row that cannot be explained together with those before it."""
        possible, impossible = 0, len(rows)
        while impossible - possible > 1:
            middle = (possible + impossible) // 2
            table = before.joined(self._arrivals.table(rows[:middle]))
            try:
                self.plan.sampler.start(self.model, table, rng)
                possible = middle
            except ImpossibleRows:
                impossible = middle
            except (ModelError, SamplerError):
                possible = middle
        (row,) = to_frame(self.model.schema, rows[possible : possible + 1]).to_dict("records")
        place = f"Row {possible}," if len(rows) > 1 else "The row"
        return DataError(
            f"{place} {row}, is impossible: no θ that was tried gives it, with the rows before it, "
            "a positive probability. Nothing was kept. Correct the value, or use a likelihood "
            "whose support includes it."
        )


def _warn(doubt: str) -> None:
    """Warn at the user's line, however deep the call."""
    package, level, frame = str(Path(__file__).parents[1]), 1, inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(doubt, SamplerWarning, stacklevel=level)
