"""Loops over cells that Numba compiles, for logic that would take hundreds of small NumPy calls per window.

Python calls a `kernel`, and a kernel calls `jitable` functions. Both handle numbers, arrays, the records of a
`Table` and named tuples of those. They allocate nothing: the caller passes arrays for the results.

Each new set of argument types is compiled anew, which takes seconds, so always pass contiguous, writable
arrays of the same types. The machine code is kept on disk. Numba is imported at the first call.
"""

from collections.abc import Callable, Iterator
from functools import wraps
from hashlib import sha256
from inspect import getfile, isfunction, ismodule
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# Division by zero gives infinity or NaN, as in NumPy. A wrong index raises, and cannot corrupt memory.
# Without Numba's allocator, no time goes to counting references to arrays.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "boundscheck": True, "_nrt": False}
_OPTIONS["no_cfunc_wrapper"] = True  # No C code calls them, so that part need not be compiled.
_unregistered: list[Callable[..., Any]] = []
_lock = Lock()


def jitable(function: Function) -> Function:
    """Lets kernels call this function. Python can still call it, uncompiled."""
    _unregistered.append(function)
    return function


def kernel(function: Function) -> Function:
    """Compiles this function when it is first called, or loads the machine code of an earlier run."""
    compiled = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            with _lock:
                compiled = compiled or _compiled(function)
        return compiled(*arguments)

    return cast(Function, call)


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    from numba import njit
    from numba.extending import register_jitable

    while _unregistered:
        register_jitable(**_OPTIONS)(_unregistered.pop())
    # Numba notices changes to the kernel's own file only. Its cache file takes the function's name.
    function.__qualname__ += "_" + sha256(b"".join(_sources(function, set()))).hexdigest()[:16]
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder can be written to, so each process compiles for itself.
        return njit(**_OPTIONS)(function)


def _sources(function: Callable[..., Any], seen: set[object]) -> Iterator[bytes]:
    """The files of a function and of all that it calls, and the constants that they use."""
    seen.add(function)
    yield Path(getfile(function)).read_bytes()
    for name in function.__code__.co_names:
        used = function.__globals__.get(name)
        if isfunction(used):
            yield from () if used in seen else _sources(used, seen)
        elif not ismodule(used):
            yield repr(getattr(used, "_fields", used)).encode()
