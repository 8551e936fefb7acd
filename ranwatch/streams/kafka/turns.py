"""Threads that take turns while their work is short."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Lock

_PATIENCE_S = 0.25


class Turns:
    """Two threads that make small NumPy calls on two cores pass the interpreter back and forth at each,
    which doubles their CPU time. So each waits for the one before it, but never for the whole of a fit."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._latest = Event()
        self._latest.set()

    @contextmanager
    def take(self) -> Iterator[None]:
        over = Event()
        with self._lock:
            before, self._latest = self._latest, over
        try:
            before.wait(_PATIENCE_S)
            yield
        finally:
            over.set()
