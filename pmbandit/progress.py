"""A progress bar that appears only once work has taken a while."""

from collections.abc import Iterator, Sequence
from time import monotonic
from typing import TypeVar

Item = TypeVar("Item")

_PATIENCE = 3.0
"""Seconds."""


def tracked(items: Sequence[Item], label: str) -> Iterator[Item]:
    """Yield the items, and count the rest of them on standard error if the first are slow."""
    due = monotonic() + _PATIENCE
    for done, item in enumerate(items):
        if done > 1 and monotonic() > due:  # The first may have had to compile.
            from rich.console import Console
            from rich.progress import track

            options = {"total": len(items), "completed": done, "transient": True}
            yield from track(items[done:], label, console=Console(stderr=True), **options)  # type: ignore[arg-type]
            return
        yield item
