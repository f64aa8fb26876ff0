"""Decorators for Numba kernels, with a cache that an upgrade cannot leave stale.

Numba stamps a cached function with its own file alone, although it holds the code of the kernels
that it calls. So the cache is a folder named after the source of all the files that share kernels.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numba

Decorator = Callable[[Callable[..., Any]], Any]

_config: Any = numba.config


def kernel(**options: Any) -> Decorator:
    """Make a kernel that Python may call, as `numba.njit` does, and cache it."""

    def decorate(function: Callable[..., Any]) -> Any:
        with in_own_cache():
            return numba.njit(cache=True, no_cfunc_wrapper=True, **options)(function)

    return decorate


def inner(**options: Any) -> Decorator:
    """Make a kernel that only other kernels may call, and that by default cannot allocate.

    Give it integer constants as `np.int64(2)`, or Numba compiles it again for each value.
    """
    defaults = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**defaults | options)


@contextmanager
def in_own_cache() -> Iterator[None]:
    """Send the functions that are decorated meanwhile to `cache_folder`."""
    folder, before = cache_folder(), _config.CACHE_DIR
    _config.CACHE_DIR = str(folder)
    try:
        yield
    finally:
        _config.CACHE_DIR = before


@cache
def cache_folder() -> Path:
    """Return the kernels' folder: in `NUMBA_CACHE_DIR` if that is set, else in PyTensor's cache."""
    this_file = Path(__file__)
    sources = [this_file, *sorted((this_file.parent / "samplers/kernels").glob("*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    home = _config.CACHE_DIR
    if not home:
        import pytensor  # Here, since the process that precompiles kernels has no use for it.

        home = pytensor.config.base_compiledir
    return Path(home, f"pmbandit-{digest}-numba-{numba.__version__}").absolute()
