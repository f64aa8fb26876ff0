"""Ways to split rows by their actions and contexts, each with names for its groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from pmbandit.reports.chronology import row_groups
from pmbandit.reports.names import values_name
from pmbandit.rows.schema import Column, Schema
from pmbandit.rows.sheet import cell_columns
from pmbandit.wording import number, quoted

MOST_CELLS = 40
"""So many cells of the actions and contexts are tested one at a time."""
_MOST_ACTIONS, _MOST_LEVELS, _RANGES = 1000, 12, 5
_MOST_PAIRED, _MOST_PAIRED_GROUPS = 6, 400


@dataclass(frozen=True, eq=False)
class Grouping:
    test: str
    """"action", "context" or "interaction"."""
    across: str
    """The columns that it goes by."""
    groups: np.ndarray
    """The group of each row, from 0."""
    label_of: Callable[[int], str]
    is_numeric: bool = False
    """Whether the groups are ordered values of one number, along which a curve could bend."""

    @cached_property
    def count(self) -> int:
        return int(self.groups.max()) + 1

    def where(self, group: int) -> str:
        label = self.label_of(group)
        return label if self.test == "interaction" else f"{self.across} {label}".strip()


def by_action(schema: Schema, rows: np.ndarray, is_action: np.ndarray) -> Grouping | None:
    """Give each distinct action a group, unless there are too many for that to show anything."""
    groups = row_groups(rows[:, is_action])
    count = groups.max() + 1
    if not is_action.any() or count > min(_MOST_ACTIONS, max(len(rows) / 2, _MOST_LEVELS)):
        return None
    examples = rows[np.unique(groups, return_index=True)[1]]
    order = np.lexsort(examples[:, is_action].T[::-1])
    columns = [column for column in schema.flat_columns if is_action[column.start]]
    return Grouping(
        "action",
        "action",
        np.argsort(order)[groups],
        lambda group: quoted(values_name(columns, examples[order[group]])),
    )


def groupings_of(
    schema: Schema, rows: np.ndarray, is_action: np.ndarray, actions: Grouping | None
) -> list[Grouping]:
    """Split by the action, by each cell of it and of the context, and by pairs of those."""
    cells = [cell for cell in cell_columns(schema) if not cell.is_outcome]
    if actions and (actions.count <= _MOST_LEVELS or is_action.sum() > _MOST_PAIRED):
        cells = [cell for cell in cells if not is_action[cell.start]]
    singles = [
        _by_cell(cell, rows, "action" if is_action[cell.start] else "context")
        for cell in cells[:MOST_CELLS]
    ]
    singles = [each for each in singles if each.count > 1]
    pairs = [*combinations(singles[:_MOST_PAIRED], 2)]
    if actions:
        pairs += [(actions, each) for each in singles if each.test == "context"]
    crossed = [
        _crossed(*pair) for pair in pairs if pair[0].count * pair[1].count <= _MOST_PAIRED_GROUPS
    ]
    return [*([actions] if actions else []), *singles, *crossed]


def _by_cell(cell: Column, rows: np.ndarray, test: str) -> Grouping:
    """Split by each value of a cell that has few, and else into ranges of about equal size."""
    values = rows[:, cell.start]
    levels = np.unique(values)  # NaN, for a row that lacks the cell, sorts last.
    if cell.levels or len(levels) <= _MOST_LEVELS:
        groups = levels.searchsorted(values)

        def label_of(group: int) -> str:
            row = np.full(rows.shape[1], levels[group])
            return quoted(values_name([cell], row).removeprefix(f"{cell.name} "))

        return Grouping(test, cell.name, groups, label_of, not cell.levels and len(levels) > 2)
    known = values[~np.isnan(values)]
    edges = np.unique(np.quantile(known, np.linspace(0, 1, _RANGES + 1)))
    groups = np.where(np.isnan(values), len(edges) - 1, edges[1:-1].searchsorted(values, "right"))
    return Grouping(test, cell.name, groups, lambda group: _range(edges[group : group + 2]), True)


def _range(ends: Sequence[float] | np.ndarray) -> str:
    return f"from {number(ends[0])} to {number(ends[1])}" if len(ends) == 2 else "unknown"


def _crossed(first: Grouping, second: Grouping) -> Grouping:
    def label_of(group: int) -> str:
        return f"{first.where(group // second.count)} with {second.where(group % second.count)}"

    across = f"{first.across} and {second.across}"
    return Grouping("interaction", across, first.groups * second.count + second.groups, label_of)
