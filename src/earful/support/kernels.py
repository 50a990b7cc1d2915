"""How inner loops are compiled, and the memory that they work in."""

import logging
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from numba.core import event
from numba.extending import intrinsic

Array = npt.NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
Number = TypeVar("Number")

# Samples are checked to be finite before they reach a kernel, so fastmath is safe, and sums vectorise.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
_log = logging.getLogger("earful")
_scratch = threading.local()
_CACHE_LINE_BYTES = 64

# glibc hands freed blocks back to the system until it has seen a larger one freed (mallopt(3), "dynamic mmap
# threshold"). Faulting the FFTs' work space in again would cost more than the transforms, so show it one.
np.empty(24 << 20, np.uint8)


def kernel(function: Function) -> Function:
    """Compile `function` on first use, release the GIL in it, and keep the machine code on disk.

    Numba renews a cached kernel only when its own file changes. So a kernel takes tables as arguments, and
    calls only kernels of the same file, and `larger` and `smaller`.
    """
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither the package's folder nor the user's cache folder is writable.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Compile `function` into the kernels that call it, so that their loops still vectorise."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def _extreme_by(comparison: str) -> Callable[[Number, Number], Number]:
    """Make `max` or `min` of two floats, for kernels.

    A loop that seeks an extreme vectorises only if LLVM's `select` has the fastmath flags, which Numba leaves off.
    """

    def choose(context: Any, builder: Any, signature: Any, pair: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, *pair, flags=["fast"]), *pair, flags=["fast"])

    def typed(typing_context: Any, a: Any, b: Any) -> Any:
        common = typing_context.unify_types(a, b)
        return common(common, common), choose

    return cast(Callable[[Number, Number], Number], intrinsic(typed))


larger, smaller = _extreme_by(">"), _extreme_by("<")


def aligned_zeros(size: int, dtype: npt.DTypeLike) -> Array:
    """An array of zeros that starts on a cache line, so that no vector of a kernel straddles two."""
    size_bytes = size * np.dtype(dtype).itemsize
    memory = np.zeros(size_bytes + _CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES
    return memory[start : start + size_bytes].view(dtype)


def scratch(name: str, size: int, dtype: npt.DTypeLike) -> Array:
    """This thread's work space of that name, valid until the thread asks for it again."""
    held: Array | None = getattr(_scratch, name, None)
    if held is None or held.size < size:
        held = aligned_zeros(size, dtype)
        setattr(_scratch, name, held)
    return held[:size]


@cache
def _announce_compiling() -> None:
    _log.info("Compiling for this processor. This takes some seconds, on the first run only.")


class _CompileListener(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("earful."):
            _announce_compiling()

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileListener())
