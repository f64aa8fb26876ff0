"""The posterior given only the latest rows.

No sampler here ever unlearns a row. Dividing by a likelihood gives weights that can have infinite
variance, and cannot reach a mode or a part of the support that the row had ruled out. But rows
leave in the order of their dates, so the window keeps chains that never saw its oldest ones: one
for the newer half, one for the newer three quarters, and so on down to the whole. When a row
leaves, the chains that saw it are dropped and grown again from the largest that did not. Each row
is learnt about log2(size) times, in batches, so a round takes two extensions on average.
"""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.errors import ModelError, SamplerError
from pmbandit.model import CompiledModel
from pmbandit.rows.compression import compressed
from pmbandit.rows.merging import merged
from pmbandit.rows.schema import Schema
from pmbandit.rows.table import Table, empty_table
from pmbandit.samplers.chain import Chain
from pmbandit.samplers.diagnostics.impossible import impossible_row
from pmbandit.samplers.drift.ages import Ages, Span, Stamps
from pmbandit.samplers.drift.timeline import Timeline
from pmbandit.samplers.protocol import ImpossibleRows, Sampler, SamplerState
from pmbandit.samplers.smc import SmcChain

_UNMERGED = 16
"""A table is left as it is up to this many rows, which cost less than merging them would."""


class Part(NamedTuple):
    """A chain for the rows that are dated `oldest` or later, and came ahead of the place `end`."""

    oldest: float
    end: int
    table: Table
    chain: SamplerState | None


class Window(NamedTuple):
    """The rows within a span, as a value."""

    model: CompiledModel
    schema: Schema
    sampler: Sampler
    ages: Ages
    timeline: Timeline
    parts: tuple[Part, ...]
    """From the shortest to the whole window."""

    @classmethod
    def empty(cls, model: CompiledModel, schema: Schema, sampler: Sampler, span: Span) -> "Window":
        nothing = Part(-math.inf, 0, empty_table(schema, potentials=True), None)
        return cls(model, schema, sampler, Ages(span, {}), Timeline.empty(schema.width), (nothing,))

    @property
    def table(self) -> Table:
        return self.parts[-1].table

    @property
    def chain(self) -> SamplerState | None:
        return self.parts[-1].chain

    def slid(
        self,
        chain: SamplerState | None,
        rows: np.ndarray,
        earlier: np.ndarray | None,
        stamps: Stamps | None,
        rng: np.random.Generator,
    ) -> "Window":
        """Take in rows, as `Posterior.conditioned` does. `chain` is the whole window's."""
        ages, dates = self.ages.dated(rows, earlier, stamps)
        *parts, whole = self.parts
        oldest, is_in = ages.oldest, dates >= ages.oldest
        leaving = len(self.timeline.between(whole.oldest, oldest, whole.end))
        if not leaving and not is_in.any():
            return self
        rows, earlier = rows[is_in], None if earlier is None else earlier[is_in]
        timeline = self.timeline.extended(rows, earlier, dates[is_in], oldest)
        after = self._replace(ages=ages, timeline=timeline)
        parts = [part for part in parts if part.oldest >= oldest]
        parts += [] if leaving else [whole._replace(oldest=oldest, chain=chain)]
        try:
            return after._replace(parts=after._grown(parts, leaving, rng))
        except ImpossibleRows:
            before = after._table(timeline.between(oldest, math.inf, whole.end), potentials=True)
            raise impossible_row(self.model, self.sampler, before, rows, rng) from None

    def _grown(self, parts: list[Part], leaving: int, rng: np.random.Generator) -> tuple[Part, ...]:
        """Bring the largest part up to date, and halve its distance to the window's start."""
        timeline, oldest = self.timeline, self.ages.oldest
        parent, start = parts.pop() if parts else None, timeline.place(oldest)
        gap = timeline.place(parent.oldest) - start if parent else (timeline.end - start) // 2
        # If rows go on leaving at this pace, a nearer part would be dropped unused.
        while gap >= leaving > 0 and timeline.place(date := timeline.date(start + gap)) > start:
            if not parts or date < parts[-1].oldest:
                parts.append(parent := self._extended(parent, date, rng))
            gap //= 2
        return (*parts, self._extended(parent, oldest, rng))

    def _extended(self, parent: Part | None, oldest: float, rng: np.random.Generator) -> Part:
        timeline, is_whole = self.timeline, oldest == self.ages.oldest
        if parent is None:
            change = table = self._table(timeline.since(oldest, 0), potentials=True)
        else:
            older = timeline.between(oldest, parent.oldest, parent.end)
            places = np.concatenate([older, timeline.since(oldest, parent.end)])
            change = self._table(places, potentials=False)
            table = parent.table.joined(change)
            table = merged(self.schema, table) if len(table) > _UNMERGED else table
        try:
            if parent is None or parent.chain is None:
                chain = self.sampler.start(self.model, table, rng)
            elif len(change):
                chain = parent.chain.condition(parent.table, change, rng)
            else:
                chain = parent.chain
            if not is_whole and isinstance(chain, Chain | SmcChain):
                chain, _ = chain.draw(table, rng)  # A chain moves and adapts only as it draws.
        except (ModelError, SamplerError):
            if is_whole and not self.model.prior.improper:
                raise
            return Part(oldest, timeline.end, table, None)  # More rows may make it proper.
        return Part(oldest, timeline.end, table, chain)

    def _table(self, found: np.ndarray, *, potentials: bool) -> Table:
        rows, earlier = self.timeline.rows[found], self.timeline.earlier[found]
        return compressed(self.schema, rows, earlier, potentials=potentials)
