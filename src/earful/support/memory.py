"""How a process that is Earful's own, the command or a worker, manages its memory."""

import ctypes
import gc
import sys

_YOUNG_OBJECTS = 100_000
_M_ARENA_MAX = -8  # From glibc's malloc.h.


def tune_process() -> None:
    """Set up the garbage collector and the allocator. Call this before Numba is imported and threads are started."""
    # Numba's import makes many lasting objects. Searching them for garbage is a sixth of a short run.
    gc.set_threshold(_YOUNG_OBJECTS)
    # glibc would give each thread a heap that no other can use, and the stages of a command would add up their peaks.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)
