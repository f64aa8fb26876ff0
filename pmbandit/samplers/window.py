"""The posterior given only the latest rows.

No sampler here ever unlearns a row. Dividing by a likelihood gives weights that can have infinite
variance, and cannot reach a mode or a part of the support that the row had ruled out. But rows
leave in the order in which they came, so the window keeps chains that never saw its oldest ones:
one for the newer half, one for the newer three quarters, and so on down to the whole. When a row
leaves, the chains that saw it are dropped and grown again from the largest that did not. Each row
is learnt about log2(size) times.
"""

from typing import Any, NamedTuple

import numpy as np

from pmbandit.errors import ModelError, SamplerError
from pmbandit.model import CompiledModel
from pmbandit.options import require_count
from pmbandit.rows.compression import compressed
from pmbandit.rows.table import Table
from pmbandit.samplers.belief import Belief
from pmbandit.samplers.nuts import NutsChain
from pmbandit.samplers.protocol import Chain, ImpossibleRows
from pmbandit.samplers.smc import SmcChain


class Checkpoint(NamedTuple):
    """A chain for a run of rows, the first of which was the `start`-th to arrive."""

    start: int
    rows: np.ndarray
    table: Table
    chain: Chain | None


class WindowedBelief(Belief):
    """A belief that holds at most `size` rows, and takes them through `slide`."""

    def __init__(self, model: CompiledModel, sampler: Any, size: int) -> None:
        require_count("window", size, 1)
        super().__init__(model, sampler)
        self.size = int(size)
        self.checkpoints: tuple[Checkpoint, ...] = ()
        """From the shortest run to the whole window, whose live chain is `chain`."""

    @property
    def table(self) -> Table:
        return self.checkpoints[-1].table if self.checkpoints else self.evidence.table

    def slide(self, rows: np.ndarray, arrived: int, rng: np.random.Generator) -> None:
        """Hold `rows`, of which the last `arrived` are new. Others may have gained outcomes."""
        kept, start, stride = [], 0, len(rows)
        if self.checkpoints:
            *kept, whole = self.checkpoints
            stride = len(whole.rows) + arrived - len(rows)
            start = whole.start + stride
            kept = [c for c in (*kept, whole._replace(chain=self.chain)) if c.start >= start]
        try:
            grown = self._grown(kept, start, stride, rows, rng)
        except ImpossibleRows:
            old = max(len(rows) - (arrived or len(rows)), 0)
            before = compressed(self.model.schema, rows[:old], potentials=True)
            raise self._impossible(before, rows[old:], rng) from None
        self.checkpoints, self.chain = tuple(grown), grown[-1].chain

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
                chain = self.plan.sampler.start(self.model, table, rng)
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
