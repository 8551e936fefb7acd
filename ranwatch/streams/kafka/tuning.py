"""Settings of the interpreter for commands that move megabytes at a time, some on several threads."""

import ctypes
import gc
import platform
import sys

# A task lets go of the interpreter in every NumPy call, and would wait 5 ms behind a fit to get it back.
_THREAD_SWITCH_S = 0.0005
# More than the messages of a fetch, which die without help and would otherwise be traced again and again.
_OBJECTS_PER_COLLECTION = 200_000
# Otherwise each fetch's buffers go back to the kernel, and faulting them in again costs a tenth of the CPU.
_KEPT_BY_MALLOC_BYTES = 32 << 20
# Each arena keeps its own spare memory, and a worker's 60 threads would get eight for each core.
_MALLOC_ARENAS = 2
_M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -2, -3, -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_process() -> None:
    sys.setswitchinterval(_THREAD_SWITCH_S)
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    if _GLIBC:
        for option in (_M_TOP_PAD, _M_MMAP_THRESHOLD):
            _GLIBC.mallopt(option, _KEPT_BY_MALLOC_BYTES)
        _GLIBC.mallopt(_M_ARENA_MAX, _MALLOC_ARENAS)


def give_back_memory() -> None:
    """Copies of a large state leave holes in the heap, which malloc keeps: a third of a large worker."""
    if _GLIBC:
        _GLIBC.malloc_trim(_KEPT_BY_MALLOC_BYTES)
