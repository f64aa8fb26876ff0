"""The decorator for Numba kernels, with a cache that an upgrade cannot leave stale.

Numba stamps a cached function with its own file alone, although it holds the code of the kernels
that it calls. So the cache is a folder named after the source of all the files that share kernels.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs

_PACKAGE = Path(__file__).parent


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Do as `numba.njit` does, with a cache if there is anywhere to write one."""

    def decorate(function: Callable[..., Any]) -> Any:
        before, folder = numba.config.CACHE_DIR, _folder()  # type: ignore[attr-defined]
        numba.config.CACHE_DIR = folder or before  # type: ignore[attr-defined]
        try:  # Numba settles a function's folder here and now.
            return numba.njit(cache=folder is not None, no_cfunc_wrapper=True, **options)(function)
        finally:
            numba.config.CACHE_DIR = before  # type: ignore[attr-defined]

    return decorate


def inner(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a kernel that only other kernels may call, and that by default cannot allocate.

    Give it integer constants as `np.int64(2)`, or Numba compiles it again for each value.
    """
    lean = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**lean | options)


@cache
def _folder() -> str | None:
    sources = [Path(__file__), *sorted((_PACKAGE / "samplers/kernels").glob("*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    chosen = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    homes = chosen, _PACKAGE / "__pycache__", platformdirs.user_cache_dir("pmbandit")
    for folder in (Path(home, f"kernels-{digest}") for home in homes if home):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            _drop_truncated(folder)
            return str(folder)
    print(
        "pmbandit has nowhere to cache its kernels, so each process compiles them anew. Set "
        "NUMBA_CACHE_DIR to a writable folder.",
        file=sys.stderr,
    )
    return None


def _drop_truncated(folder: Path) -> None:
    """Numba's files are pickles, which end in a full stop. It rebuilds those that are missing."""
    for path in folder.glob("*/*.nb[ic]"):
        with suppress(FileNotFoundError):
            with path.open("rb") as file:
                file.seek(max(os.fstat(file.fileno()).st_size - 1, 0))
                is_whole = file.read() == b"."
            if not is_whole:
                path.unlink()
