"""A row for each step that a decision waits, from which a model can learn how outcomes are delayed.

Chapelle (2014) gives each conversion a delay, so that a young decision without one counts for less
than an old one. Here time is discrete: the chance that nothing has come yet is a product over the
steps so far, and each factor is a row of an ordinary regression.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pmbandit.errors import DataError
from pmbandit.log.deadline import CLOSED, Steps, Wait
from pmbandit.rows.schema import Schema


class Standing(NamedTuple):
    """How far one outcome of each of some lines has got."""

    steps: np.ndarray
    """How many steps count."""
    last: np.ndarray
    """The outcome in the last of them. The others hold the default."""


class Hazard(NamedTuple):
    """The outcomes of one deadline that has steps. They share their rows."""

    schema: Schema
    steps: Steps
    waits: tuple[Wait, ...]

    def rows(self, lines: np.ndarray, now: float, counted: Any) -> tuple[np.ndarray, ...]:
        """Return the rows of the steps that are over, with each one's line and step.

        `counted` says how many steps to leave out for each of the first lines.
        """
        standings = [self._standing(wait, lines, now) for wait in self.waits]
        first = np.zeros(len(lines), dtype=int)
        first[: len(counted)] = counted
        sizes = np.max([standing.steps for standing in standings], axis=0) - first
        places = np.repeat(np.arange(len(lines)), sizes)
        steps = np.arange(1, len(places) + 1) - (sizes.cumsum() - sizes - first)[places]
        rows = np.where(self.schema.is_outcome, math.nan, lines["rows"])[places]
        rows[:, self.steps.column.start] = self.steps.numbers[steps - 1]
        for wait, standing in zip(self.waits, standings, strict=True):
            cells, last_step = rows[:, wait.column.span], standing.steps[places]
            cells[steps < last_step] = wait.default
            cells[steps == last_step] = standing.last[places[steps == last_step]]
        return rows, places, steps

    def still_counted(self, old: np.ndarray, new: np.ndarray, then: float) -> np.ndarray | None:
        """Return how many steps of each line counted `then`, or None if one has since changed."""
        counted = np.zeros(len(old), dtype=int)
        for wait in self.waits:
            was, now = self._standing(wait, old, then), self._standing(wait, new, then)
            if (was.steps != now.steps).any() or not _are_equal(was.last, now.last):
                return None
            counted = np.maximum(counted, was.steps)
        inputs = [lines["rows"][counted > 0][:, ~self.schema.is_outcome] for lines in (old, new)]
        return counted if _are_equal(*inputs) else None

    def at_each_step(self, rows: np.ndarray) -> np.ndarray:
        """Repeat each row for every step."""
        repeated = rows.repeat(len(self.steps.numbers), axis=0)
        repeated[:, self.steps.column.start] = np.tile(self.steps.numbers, len(rows))
        return repeated

    def first_outcomes(self, drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn outcomes that were drawn `at_each_step` into those of the decisions.

        Return each decision's row, and by outcome the step in which it came. One that never came
        has its default and the last step. One that waits for no step has the step 0.
        """
        drawn = drawn.reshape(-1, len(self.steps.numbers), self.schema.width)
        rows, came = drawn[:, 0].copy(), np.zeros((len(drawn), len(self.schema.outcomes)), int)
        for wait in self.waits:
            cells = drawn[:, :, wait.column.span]
            is_last = (cells != wait.default).any(axis=2)
            is_last[:, -1] = True
            came[:, wait.place] = is_last.argmax(axis=1) + 1
            rows[:, wait.column.span] = cells[np.arange(len(cells)), came[:, wait.place] - 1]
        return rows, came

    def _standing(self, wait: Wait, lines: np.ndarray, now: float) -> Standing:
        told = lines["rows"][:, wait.column.span]
        is_untold = np.isnan(told[:, 0])
        # A default that is told says no more than silence does. If it ended the wait, those who
        # go on to buy would be alone in the later steps.
        has_come = ~is_untold & (told != wait.default).any(axis=1) & ~wait.is_late(lines)
        own_step = self.steps.holding(lines["time"], lines["told"][:, wait.place])
        over = self.steps.over(lines["time"], now)
        has_come &= own_step <= over
        steps = np.where(has_come, own_step, over).astype(int)
        steps[(is_untold & (lines["status"] == CLOSED)) | (lines["id"] < wait.first)] = 0
        return Standing(steps, np.where(has_come[:, None], told, wait.default))


def hazards_of(schema: Schema, waits: Sequence[Wait]) -> list[Hazard]:
    """Group the waits that have steps by their deadline, if the likelihood can be split so."""
    hazards = []
    for steps in filter(None, dict.fromkeys(wait.steps for wait in waits)):
        own = tuple(wait for wait in waits if wait.steps is steps)
        stepped = {wait.column for wait in own}
        for block in schema.blocks:
            read = {column for column in block.columns if column.is_outcome}
            if read & stepped and read - stepped:
                raise DataError(
                    f"The likelihood ties {sorted(c.name for c in read & stepped)}, which count "
                    f"at each step, to {sorted(c.name for c in read - stepped)}, which do not. "
                    "Name them all in the one Deadline, or keep them apart in the model."
                )
        hazards.append(Hazard(schema, steps, own))
    return hazards


def _are_equal(one: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(one, other, equal_nan=True)
