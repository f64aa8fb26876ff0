"""The posterior given only the latest rows.

No sampler here ever unlearns a row. Dividing by a likelihood gives weights that can have infinite
variance, and cannot reach a mode or a part of the support that the row had ruled out. But rows
leave in the order in which they came, so the window keeps chains that never saw its oldest ones:
one for the newer half, one for the newer three quarters, and so on down to the whole. When a row
leaves, the chains that saw it are dropped and grown again from the largest that did not. Each row
is learnt about log2(size) times.
"""

from typing import NamedTuple

import numpy as np

from pmbandit.errors import ModelError, SamplerError
from pmbandit.model import CompiledModel
from pmbandit.options import require_count
from pmbandit.rows.compression import compressed
from pmbandit.rows.table import Table, empty_table
from pmbandit.samplers.checks.impossible import impossible_row
from pmbandit.samplers.nuts import NutsChain
from pmbandit.samplers.protocol import ImpossibleRows, Sampler, SamplerState
from pmbandit.samplers.smc import SmcChain


class Checkpoint(NamedTuple):
    """A chain for a run of rows, the first of which was the `start`-th to arrive."""

    start: int
    rows: np.ndarray
    table: Table
    chain: SamplerState | None


class Window(NamedTuple):
    """At most `size` rows, as a value."""

    model: CompiledModel
    sampler: Sampler
    size: int
    checkpoints: tuple[Checkpoint, ...]
    """From the shortest run to the whole window."""

    @classmethod
    def empty(cls, model: CompiledModel, sampler: Sampler, size: int) -> "Window":
        rows, table = np.empty((0, model.schema.width)), empty_table(model.schema, potentials=True)
        size = require_count("window", size, 1)
        return cls(model, sampler, size, (Checkpoint(0, rows, table, None),))

    @property
    def table(self) -> Table:
        return self.checkpoints[-1].table

    def slid(
        self,
        chain: SamplerState | None,
        new: np.ndarray,
        earlier: np.ndarray | None,
        latest: np.ndarray | None,
        rng: np.random.Generator,
    ) -> "Window":
        """Take in rows, as `Posterior.conditioned` does. `chain` is the whole window's."""
        *kept, whole = self.checkpoints
        rows = np.vstack([whole.rows, new])[-self.size :] if latest is None else latest
        arrived = len(new) if earlier is None else int(np.isnan(earlier).all(axis=1).sum())
        start, stride = 0, len(rows)
        if len(whole.rows):
            stride = len(whole.rows) + arrived - len(rows)
            start = whole.start + stride
            kept = [c for c in (*kept, whole._replace(chain=chain)) if c.start >= start]
        try:
            grown = self._grown(kept, start, stride, rows, rng)
        except ImpossibleRows:
            old = max(len(rows) - (arrived or len(rows)), 0)
            before = compressed(self.model.schema, rows[:old], potentials=True)
            raise impossible_row(self.model, self.sampler, before, rows[old:], rng) from None
        return self._replace(checkpoints=tuple(grown))

    def _grown(
        self,
        kept: list[Checkpoint],
        start: int,
        stride: int,
        rows: np.ndarray,
        rng: np.random.Generator,
    ) -> list[Checkpoint]:
        """Bring the largest checkpoint up to date, and halve its distance to the window's start."""
        parent = kept.pop() if kept else None
        gap = parent.start - start if parent else len(rows) // 2
        while True:
            # If the window keeps its stride, a nearer checkpoint would be dropped unused.
            gap = gap if gap >= stride > 0 else 0
            parent = self._extended(parent, start + gap, rows[gap:], gap == 0, rng)
            kept.append(parent)
            if gap == 0:
                return kept
            gap //= 2

    def _extended(
        self,
        parent: Checkpoint | None,
        start: int,
        rows: np.ndarray,
        is_whole: bool,
        rng: np.random.Generator,
    ) -> Checkpoint:
        schema = self.model.schema
        table = compressed(schema, rows, potentials=True)
        try:
            if parent is None or parent.chain is None:
                chain = self.sampler.start(self.model, table, rng)
            else:
                earlier = np.full_like(rows, np.nan)
                earlier[parent.start - start :][: len(parent.rows)] = parent.rows
                change = compressed(schema, rows, earlier, potentials=False)
                chain = parent.chain.condition(parent.table, change, rng)
            if not is_whole and isinstance(chain, NutsChain | SmcChain):
                chain, _ = chain.draw(table, rng)  # A chain moves and adapts only as it draws.
        except (ModelError, SamplerError):
            if is_whole and not self.model.prior.improper:
                raise
            return Checkpoint(start, rows, table, None)  # More rows may make it proper.
        return Checkpoint(start, rows, table, chain)
