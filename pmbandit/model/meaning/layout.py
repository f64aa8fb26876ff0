"""Where each free variable lies in a flat vector."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbandit.errors import DataError, near_match
from pmbandit.rows.labels import Axis, in_order


@dataclass(frozen=True)
class Slot:
    name: str
    span: slice
    shape: tuple[int, ...]
    dtype: str
    axes: tuple[Axis, ...] = ()

    @property
    def is_open(self) -> bool:
        """Whether it has any number of rows, as a Gaussian process's anchors have. It is last."""
        return self.span.stop is None

    def shape_of(self, size: int) -> tuple[int, ...]:
        """Return its shape, where it holds `size` numbers."""
        return (size // self.shape[-1], self.shape[-1]) if self.is_open else self.shape

    @property
    def is_discrete(self) -> bool:
        return not self.dtype.startswith("float")


@dataclass(frozen=True)
class Layout:
    """Free variables in one float64 vector, the continuous ones first."""

    slots: tuple[Slot, ...]

    @classmethod
    def of(cls, values: Mapping[str, np.ndarray], axes: Mapping[str, Any]) -> "Layout":
        slots, start = [], 0
        for name, value in values.items():
            span = slice(start, start + value.size)
            slots.append(Slot(name, span, value.shape, value.dtype.name, axes.get(name, ())))
            start += value.size
        return cls(tuple(slots))

    def opened(self) -> "Layout":
        """Let the last variable, a matrix, have any number of rows. `size` counts its first."""
        *fixed, last = self.slots
        return Layout((*fixed, replace(last, span=slice(last.span.start, None))))

    @property
    def fixed_slots(self) -> tuple[Slot, ...]:
        return tuple(slot for slot in self.slots if not slot.is_open)

    def symbol(self) -> Variable:
        """Return a new variable that stands for a flat vector."""
        return pt.tensor(
            "theta", dtype="float64", shape=(None if self.slots[-1].is_open else self.size,)
        )

    def stacked(self, flats: Sequence[np.ndarray]) -> np.ndarray:
        """Return flat vectors as a matrix. Shorter ones are padded with anchors of weight 0."""
        matrix = np.zeros((len(flats), max(map(len, flats))))
        for row, flat in zip(matrix, flats, strict=True):
            row[: len(flat)] = flat
        return matrix

    @cached_property
    def size(self) -> int:
        return sum(math.prod(slot.shape) for slot in self.slots)

    @cached_property
    def continuous_size(self) -> int:
        return sum(math.prod(slot.shape) for slot in self.slots if not slot.is_discrete)

    def name_at(self, position: int) -> str:
        return next(slot.name for slot in self.slots if slot.is_open or position < slot.span.stop)

    def unpack(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Return each variable's values; leading axes of `flat` are kept."""
        lead, pieces = flat.shape[:-1], ((slot, flat[..., slot.span]) for slot in self.slots)
        return {
            slot.name: piece.reshape(lead + slot.shape_of(piece.shape[-1])).astype(slot.dtype)
            for slot, piece in pieces
        }

    def values(self, flat: np.ndarray) -> dict[str, Any]:
        """Return one θ as a user reads it: scalars as Python numbers, and copies of arrays."""
        values = {}
        for slot in self.slots:
            value = flat[slot.span]
            value = value.copy() if slot.dtype == "float64" else value.astype(slot.dtype)
            if len(slot.shape) != 1:
                value = value.reshape(slot.shape_of(len(value))) if slot.shape else value.item()
            values[slot.name] = value
        return values

    def show(self, flat: np.ndarray) -> str:
        with np.printoptions(precision=4, threshold=8):
            return str(self.values(flat))

    def pack(self, values: Mapping[str, Any], where: str = "the truth") -> np.ndarray:
        """Return a user's value for every free variable as one checked vector."""
        names = [slot.name for slot in self.slots]
        values = dict(values.items()) if isinstance(values, pd.Series) else values
        if not isinstance(values, Mapping):
            raise DataError(f"Give {where} as a mapping with a value for each of {names}.")
        for name in [*values, *names]:
            if (name in names) != (name in values):
                hint = near_match(name, values if name in names else names)
                if self.slots[-1].is_open and name == names[-1]:
                    raise DataError(
                        f"{where.capitalize()} must say what the Gaussian process is. Give the "
                        "theta of a Decision, or in simulate and regret a function of the columns."
                    )
                raise DataError(
                    f"Give {where} a value for each of the free variables {names} and for nothing "
                    f"else: {name!r} is {'missing' if name in names else 'not one'}.{hint}"
                )
        pieces = []
        for slot in self.slots:
            value = np.asarray(in_order(values[slot.name], slot.axes, f"{slot.name!r} in {where}"))
            is_valid = value.shape == slot.shape_of(value.size) and value.dtype.kind in "biuf"
            if (
                not is_valid
                or not np.isfinite(value).all()
                or (slot.is_discrete and np.any(value % 1))
            ):
                kind = "whole" if slot.is_discrete else "finite"
                raise DataError(
                    f"{slot.name!r} in {where} must be {kind} numbers of shape {slot.shape}, "
                    f"but is {values[slot.name]!r}."
                )
            pieces.append(value.ravel())
        return np.concatenate(pieces, dtype=float)

    def split(self, flat: Variable) -> list[Variable]:
        """Return each variable as a symbolic piece of `flat`, which has this layout's size."""
        pieces = []
        for slot in self.slots:
            piece = flat[slot.span] if slot.shape else flat[slot.span.start]
            if len(self.slots) == 1 and slot.shape:
                piece = flat
            shape = slot.shape_of(piece.shape[0]) if slot.is_open else slot.shape
            piece = piece.reshape(shape) if len(shape) > 1 else piece
            pieces.append(piece.astype(slot.dtype))
        return pieces


def join(pieces: Sequence[Variable]) -> Variable:
    """Return symbolic values as one flat float64 vector."""
    pieces = [pt.cast(piece, "float64") for piece in pieces]
    if all(piece.ndim == 0 for piece in pieces):
        return pt.stack(pieces)
    return pt.concatenate([piece.ravel() for piece in pieces])
