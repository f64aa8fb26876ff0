"""What can be known of how a tensor depends on the rows. None stands for "not at all"."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pytensor.graph.basic import Variable


@dataclass(frozen=True)
class PerRow:
    """One axis runs along the rows, and each entry is the same function of its own row alone."""

    axis: int


@dataclass(frozen=True)
class RowNumbers:
    """0, 1, 2 and so on along the rows: harmless while each row uses it only to find itself."""

    axis: int


@dataclass(frozen=True)
class Lengths:
    """A shape, or one length. Each entry is the number of rows, or does not depend on them."""

    is_count: tuple[bool, ...]


@dataclass(frozen=True)
class Coupled:
    """A row's value depends on more than that row."""

    cause: str
    mixes_values: bool = True
    """If not, it may yet serve as an index into rows that were laid end to end."""


@dataclass(frozen=True)
class Unsure:
    """It came through an op for which there is no rule."""


Fact = PerRow | RowNumbers | Lengths | Coupled | Unsure | None

UNSURE = Unsure()
COUNT = Lengths((True,))
READS_COUNT = Coupled("reads the number of rows, as x / x.shape[0] does", mixes_values=False)
READS_POSITION = Coupled("reads a row's position, as arange(x.shape[0]) does", mixes_values=False)


def lengths(is_count: Iterable[bool]) -> Fact:
    entries = tuple(is_count)
    return Lengths(entries) if any(entries) else None


def as_value(fact: Fact) -> Fact:
    """Return what a fact means once it is computed with, and is not just a shape or index."""
    if isinstance(fact, Lengths):
        return READS_COUNT
    return READS_POSITION if isinstance(fact, RowNumbers) else fact


def inherited(values: Iterable[Fact], others: Iterable[Fact] = ()) -> Fact:
    """Return the fact of an op's result, where no rule proves more.

    `others` are inputs that may only be shapes or indices, for which positions and counts are fit.
    """
    coupled = [fact for fact in map(as_value, values) if isinstance(fact, Coupled)]
    coupled += [fact for fact in others if isinstance(fact, Coupled) and fact.mixes_values]
    return max(coupled, key=lambda fact: fact.mixes_values, default=UNSURE)


def broadcast_axis(variables: Sequence[Variable], facts: Sequence[Fact], ndim: int) -> int | None:
    """Return the one axis that the rows take when variables are broadcast, if there is one."""
    axes = set()
    for variable, fact in zip(variables, facts, strict=True):
        if isinstance(fact, PerRow | RowNumbers):
            axes.add(fact.axis + ndim - variable.ndim)
        elif fact is not None:
            return None
    if len(axes) != 1:
        return None
    (axis,) = axes
    fixed = (variable for variable, fact in zip(variables, facts, strict=True) if fact is None)
    return axis if all(is_level(variable, axis, ndim) for variable in fixed) else None


def is_level(variable: Variable, axis: int, ndim: int) -> bool:
    """Say whether a variable, broadcast to `ndim` axes, is surely the same all along one."""
    own = axis - ndim + getattr(variable.type, "ndim", 0)
    return own < 0 or variable.type.shape[own] == 1
