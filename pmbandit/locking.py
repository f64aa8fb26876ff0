"""One call at a time on a bandit, from any thread or fork."""

import os
import threading
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])

_bandits: weakref.WeakSet[Any] = weakref.WeakSet()


def give_lock(bandit: Any) -> None:
    bandit._lock = threading.RLock()
    _bandits.add(bandit)


def _unlock_all() -> None:
    """A thread that was in a call does not exist in a forked child, and has committed nothing."""
    for bandit in _bandits:
        bandit._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)


def current(method: Method) -> Method:
    """Run one call at a time, on the latest log."""

    @wraps(method)
    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            try:
                if self._store.is_shared:
                    self._state = self._state._replace(log=self._store.read(self._state.log))
                return method(self, *arguments, **options)
            except BaseException:
                self._rng.bit_generator.state = self._state.random
                raise

    return cast(Method, call)
