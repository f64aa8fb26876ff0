"""Follow the rows through indexing, for the proof that they are independent."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.graph.basic import Apply, Constant, Variable

from pmbandit.model.checks.rowfacts import (
    COUNT,
    READS_COUNT,
    READS_POSITION,
    UNSURE,
    Coupled,
    Fact,
    Lengths,
    PerRow,
    RowNumbers,
    as_value,
    broadcast_axis,
    inherited,
    is_level,
    lengths,
)
from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import bare, equals, operation, reads

Facts = Callable[[Variable], Fact]

_PICKS_ROWS = Coupled("picks rows by position, as x[0], a lag, a roll, a flip or a difference does")
_GATHERS_ROWS = Coupled("gathers several rows into one entry, as a total for each arm does")


def after_reading(node: Apply, fact_of: Facts) -> Fact:
    source = fact_of(node.inputs[0])
    if isinstance(source, Lengths):
        return _some_lengths(source, compat.indices(node))
    return _region(node, fact_of)[0]


def after_writing(node: Apply, fact_of: Facts) -> Fact:
    target, values = (fact_of(variable) for variable in node.inputs[:2])
    if isinstance(target, Lengths):
        return UNSURE
    region, ndim = _region(node, fact_of)
    if target is None and isinstance(region, PerRow):
        return _GATHERS_ROWS
    if isinstance(target, PerRow) and isinstance(region, PerRow):
        if values is None and is_level(node.inputs[1], region.axis, ndim):
            return target
        if values == PerRow(region.axis - ndim + node.inputs[1].ndim):
            return target
    return inherited([region, values])


def _some_lengths(source: Lengths, entries: list[Any]) -> Fact:
    if len(entries) != 1:
        return UNSURE
    (entry,) = entries
    parts = [entry.start, entry.stop, entry.step] if isinstance(entry, slice) else [entry]
    parts = [bare(part) if isinstance(part, Variable) else part for part in parts]
    if any(isinstance(part, Variable) and not isinstance(part, Constant) for part in parts):
        return UNSURE
    numbers = [part.data if isinstance(part, Constant) else part for part in parts]
    picked = np.array(source.is_count)[slice(*numbers) if isinstance(entry, slice) else numbers[0]]
    return lengths(picked.ravel().tolist()) if picked.ndim <= 1 else UNSURE


def _region(node: Apply, fact_of: Facts) -> tuple[Fact, int]:
    """Return the fact of the part that a node reads or writes, and its number of axes."""
    variable, entries = node.inputs[0], compat.indices(node)
    source = as_value(fact_of(variable))
    used = [
        fact_of(index) for index in node.inputs[1 if isinstance(node.op, compat.READS) else 2 :]
    ]
    is_plain = not any(entry is None or getattr(entry, "dtype", "") == "bool" for entry in entries)
    if not is_plain or not isinstance(source, PerRow | None):
        return inherited([source], used), 0
    entries += [slice(None)] * (variable.ndim - len(entries))
    picks = {axis: entry for axis, entry in enumerate(entries) if not isinstance(entry, slice)}
    width = max((getattr(index.type, "ndim", 0) for index in picks.values()), default=0)
    ndim = variable.ndim - len(picks) + width
    row_axis = None if source is None else source.axis
    for axis, entry in enumerate(entries):
        if problem := _problem(entry, axis == row_axis, fact_of):
            return problem, ndim

    # NumPy's rule: the picked axes give way to the indices' common shape, which goes first
    # unless they are neighbours.
    start = min(picks) if picks and max(picks) - min(picks) == len(picks) - 1 else 0
    facts = [fact_of(index) for index in picks.values()]
    if row_axis is not None and row_axis not in picks:
        kept = row_axis - sum(axis < row_axis for axis in picks)
        return UNSURE if any(facts) else PerRow(kept if kept < start else kept + width), ndim
    if not any(facts):
        return None, ndim
    common = broadcast_axis(list(picks.values()), facts, width)
    return UNSURE if common is None else PerRow(start + common), ndim


def _problem(entry: Any, is_on_rows: bool, fact_of: Facts) -> Fact:
    """Return what stands in the way of the proof at one axis, if anything does."""
    if not isinstance(entry, slice):
        fact = fact_of(entry)
        if is_on_rows:
            return None if isinstance(fact, RowNumbers) else fact if fact == UNSURE else _PICKS_ROWS
        return None if isinstance(fact, PerRow) else as_value(fact)
    bounds = [part for part in (entry.start, entry.stop, entry.step) if part is not None]
    facts = [fact_of(bound) for bound in bounds]
    if UNSURE in facts or any(_may_be_whole(bound, fact_of) for bound in bounds):
        return UNSURE
    if not is_on_rows:
        return READS_POSITION if any(facts) else None
    is_whole = (
        (entry.start is None or equals(entry.start, 0))
        and (entry.stop is None or fact_of(entry.stop) == COUNT)
        and (entry.step is None or equals(entry.step, 1))
    )
    return None if is_whole else _PICKS_ROWS


def _may_be_whole(bound: Variable, fact_of: Facts) -> bool:
    """Recognise the switches on a length by which PyTensor merges slices, whole ones included."""
    if fact_of(bound) != READS_COUNT:
        return False
    parts = reads([bound], stop=[v for v in reads([bound]) if fact_of(v) == COUNT])
    has_offset = any(isinstance(v, Constant) and np.any(np.abs(v.data) > 1) for v in parts)
    return not has_offset and any(isinstance(operation(v), scalar.Switch) for v in parts)
