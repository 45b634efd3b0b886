"""Compiles and caches Numba kernels.

`kernel` decorates a function of one environment, which a CPU loop or a GPU thread can call.
`build_cpu_loop` builds that loop, and `compiled` decorates any other function called from Python.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from filelock import FileLock
from numba.extending import register_jitable
from platformdirs import user_cache_path

# Numba widens float32 to float64 on meeting a literal, so kernels use these.
f32: Callable[[Any], Any] = np.float32
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)

# Kernels allocate nothing, so they can skip reference counting. They use only the fast-math flags
# that preserve NaN and infinity.
_OPTIONS: dict[str, Any] = {
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "_nrt": False,
    "fastmath": {"contract", "arcp", "nsz", "reassoc", "afn"},
}
_COMPILE_LOCK_TIMEOUT_S = 300  # must exceed a slow compile, or all waiters would compile at once
_KERNEL_SOURCES = (
    "backend/jit.py",
    "backend/prefetch.py",
    "backend/rng.py",
    "signals/**/*.py",
    "control/driver.py",
    "control/tracking.py",
    "models/physics/*.py",
    "models/influence/sampling.py",
    "models/latent/stepping.py",
)


def get_cache_directory() -> Path:
    return Path(os.environ.get("TRAFFICMBRL_CACHE") or user_cache_path("trafficmbrl"))


@cache
def compute_source_digest(*patterns: str) -> str:
    """Return a cache key that hashes the package's files that match the glob `patterns`."""
    digest = hashlib.sha256()
    for pattern in patterns:
        if not (sources := sorted(Path(__file__).parents[1].glob(pattern))):
            raise FileNotFoundError(f"No source file matches the cache key {pattern!r}.")
        for source in sources:
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from compiled code, where it is inlined, and from Python."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for calls from Python, with a disk cache and without the GIL."""
    return enable_disk_cache(numba.njit(nogil=True, **_OPTIONS)(function))


@cache
def build_cpu_loop(body: Callable[..., None]) -> Callable[[int, tuple], None]:
    """Return a compiled loop that calls `body(index, *arguments)` for each index below `count`."""

    def loop(count: int, arguments: tuple) -> None:
        for index in range(count):
            body(index, *arguments)

    loop.__qualname__ = f"{body.__name__}_loop"
    return compiled(loop)


def enable_disk_cache(dispatcher: Any) -> Any:
    """Cache `dispatcher` under a key of all the kernel sources and the bounds-check setting.

    Numba's own key would miss a change in a callee's file, or in that setting.
    """
    config: Any = numba.config
    name = f"{compute_source_digest(*_KERNEL_SOURCES)}-{config.BOUNDSCHECK or 0}"
    default_directory = config.CACHE_DIR
    config.CACHE_DIR = str(get_cache_directory() / "kernels" / name)
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # no directory is writable, so each process compiles for itself
        return dispatcher
    finally:
        config.CACHE_DIR = default_directory
    dispatcher.compile = _serialize_compilation(dispatcher)
    return dispatcher


def _serialize_compilation(dispatcher: Any) -> Callable[[Any], Any]:
    """Wrap `dispatcher.compile` in a file lock, so one actor compiles and the rest load that."""
    lock_file = Path(dispatcher._cache.cache_path) / f"{dispatcher.py_func.__qualname__}.lock"
    compile_unlocked = dispatcher.compile

    def compile_with_lock(signature: Any) -> Any:
        dispatcher.targetctx.refresh()  # slow on the first call, so done outside the lock
        with ExitStack() as stack:
            with suppress(OSError):  # such as a timeout, if the lock's holder is suspended
                # Created here, since a lock created before a fork can't be used after it.
                stack.enter_context(FileLock(lock_file, _COMPILE_LOCK_TIMEOUT_S))
            return compile_unlocked(signature)

    return compile_with_lock


def define_record(**fields: Any) -> np.dtype:
    """Return the aligned structured dtype of a table that kernels read by field name."""
    return np.dtype(list(fields.items()), align=True)
