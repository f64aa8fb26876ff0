"""Work that may be long: it shows itself after a while, and Ctrl-C stops it."""

import contextvars
import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import wraps
from multiprocessing import parent_process
from time import monotonic
from typing import Any, TypeVar, cast

import numpy as np

Item = TypeVar("Item")
Work = TypeVar("Work", bound=Callable[..., Any])

_PATIENCE, _GRACE = 3.0, 0.2
"""Seconds before work shows itself, and for which interrupted work is waited for."""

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


def tracked(items: Sequence[Item], label: str) -> Iterator[Item]:
    """Yield the items, and count the rest of them on standard error if the first are slow."""
    due = monotonic() + _PATIENCE
    for done, item in enumerate(items):
        if done > 1 and monotonic() > due:  # The first may have had to compile.
            from rich.console import Console
            from rich.progress import track

            yield from track(items[done:], label, console=Console(stderr=True), transient=True)
            return
        yield item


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
            from rich.console import Console

            with Console(stderr=True).status(label):
                while not wait([future], _GRACE).done:  # On Windows, Ctrl-C cannot end a wait.
                    pass
    except BaseException:
        stop.set()
        wait([future], _GRACE)
        raise
    return future.result()
