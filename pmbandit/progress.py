"""Work that may be long: it shows itself after a while, and Ctrl-C stops it."""

import contextvars
import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial, wraps
from multiprocessing import parent_process
from time import monotonic
from typing import Any, TypeVar, cast

import numpy as np

from pmbandit.notebook import is_in_notebook

Item = TypeVar("Item")
Work = TypeVar("Work", bound=Callable[..., Any])

_PATIENCE = 3.0
"""Seconds before work shows itself."""
_GRACE = 0.2
"""Seconds for which interrupted work is waited for, and between two updates of a bar."""

_is_direct = contextvars.ContextVar("is_direct", default=False)
_stops = contextvars.ContextVar[tuple[threading.Event, ...]]("stops", default=())
"""One for each caller that waits for this thread, set when it no longer does."""


def stop_if_abandoned() -> None:
    """End work that nobody waits for. Loops over long kernels call this.

    An exception sent into the thread from outside would not do: it can land in a finaliser or a
    callback of the garbage collector, which swallows it.
    """
    for stop in _stops.get():
        if stop.is_set():
            raise SystemExit


@contextmanager
def progress_bar(
    label: str, total: int | None = None, *, is_shown: bool = True
) -> Iterator[Callable[[], None]]:
    """Show work while it lasts, and give a function that counts one of `total` steps as done."""
    if not is_shown:
        yield lambda: None
        return
    bar = _notebook_bar if is_in_notebook() else _terminal_bar
    with bar(label, total) as advance:
        yield advance


@contextmanager
def _terminal_bar(label: str, total: int | None) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    if total is None:
        with console.status(label):
            yield lambda: None
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, redirect_stdout=False) as bar:
        yield partial(bar.advance, bar.add_task(label, total=total))


@contextmanager
def _notebook_bar(label: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Rich's bar needs ipywidgets in a notebook, and HTML's own needs nothing."""
    from IPython.display import HTML, display

    done, updated = 0, monotonic()

    def bar() -> Any:
        if total is None:
            return HTML(f"{label} <progress></progress>")
        return HTML(f'{label} <progress max="{total}" value="{done}"></progress> {done}/{total}')

    def advance() -> None:
        nonlocal done, updated
        done += 1
        if monotonic() > updated + _GRACE:
            updated = monotonic()
            output.update(bar())

    output = display(bar(), display_id=True)
    try:
        yield advance
    finally:
        output.update(HTML(""))


def tracked(items: Sequence[Item], label: str) -> Iterator[Item]:
    """Yield the items, and count them in a progress bar if the first are slow."""
    due, done = monotonic() + _PATIENCE, 0
    while done < len(items) and (done < 2 or monotonic() < due):  # The first may have to compile.
        yield items[done]
        done += 1
    if done < len(items):
        with progress_bar(label, len(items)) as advance:
            for _ in range(done):
                advance()
            for item in items[done:]:
                yield item
                advance()


@contextmanager
def directly() -> Iterator[None]:
    """Make `interruptible` work a plain call, as under a progress bar."""
    token = _is_direct.set(True)
    try:
        yield
    finally:
        _is_direct.reset(token)


def interruptible(label: str) -> Callable[[Work], Work]:
    """Decorate work that changes none of its positional arguments but a generator.

    Python handles Ctrl-C only in the main thread, and not while that is in compiled code. So the
    work runs in another, on a copy of the generator, and stops when its present kernel returns.
    """

    def decorate(work: Work) -> Work:
        @wraps(work)
        def call(*arguments: Any) -> Any:
            is_main = threading.current_thread() is threading.main_thread()
            if _is_direct.get() or not is_main or parent_process():
                return work(*arguments)
            (rng,) = (each for each in arguments if isinstance(each, np.random.Generator))
            twin = np.random.Generator(copy.copy(rng.bit_generator))
            result = _awaited(label, lambda: work(*[twin if a is rng else a for a in arguments]))
            rng.bit_generator.state = twin.bit_generator.state
            return result

        return cast(Work, call)

    return decorate


def in_threads(work: Callable[[Any], Item], items: Sequence[Any], threads: int) -> list[Item]:
    """Map `work` over the items. An error or Ctrl-C ends the rest at their next kernel."""
    stop = threading.Event()
    stops = (*_stops.get(), stop)
    with ThreadPoolExecutor(threads, initializer=_stops.set, initargs=(stops,)) as executor:
        try:
            return [*executor.map(work, items)]
        finally:
            stop.set()
            executor.shutdown(cancel_futures=True)


def _awaited(label: str, work: Callable[[], Item]) -> Item:
    future, stop = Future[Item](), threading.Event()

    def run() -> None:
        _stops.set((stop,))
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    try:
        thread.start()
        if not wait([future], _PATIENCE).done:
            with progress_bar(label):
                while not wait([future], _GRACE).done:  # On Windows, Ctrl-C cannot end a wait.
                    pass
    except BaseException:
        stop.set()
        wait([future], _GRACE)
        raise
    return future.result()
