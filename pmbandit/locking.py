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
    bandit._lock, bandit._is_in_call = threading.RLock(), False
    _bandits.add(bandit)


def _unlock_all() -> None:
    """A thread that was in a call does not exist in a forked child, and has committed nothing."""
    for bandit in _bandits:
        bandit._lock, bandit._is_in_call = threading.RLock(), False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)


def current(method: Method) -> Method:
    """Run one call at a time, on the latest log, and roll it back if it fails."""

    @wraps(method)
    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            if self._is_in_call:
                return method(self, *arguments, **options)
            try:
                self._is_in_call = True
                self._core.refresh(self._now)
                return method(self, *arguments, **options)
            except BaseException:
                self._core.roll_back()
                raise
            finally:
                self._is_in_call = False

    return cast(Method, call)
