"""Frames that wait their turn, in bounded memory."""

from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile

import polars as pl

KeptFrame = Callable[[], pl.DataFrame]
"""Gives a frame back."""
_IN_MEMORY_BYTES = 64 << 20


class Spooled:
    """A file in `folder`, which the caller removes. Even LZ4 would cost as much as parsing the CSV did."""

    def __init__(self, frame: pl.DataFrame, folder: Path | str) -> None:
        self._nothing = frame.clear()
        # An empty column takes as much room as a full one.
        filled = pl.DataFrame([column for column in frame if column.null_count() < frame.height] or frame)
        with NamedTemporaryFile(dir=folder, delete=False) as file:
            self.path = Path(file.name)
        filled.write_ipc_stream(self.path)

    def read(self) -> pl.DataFrame:
        return pl.concat([self._nothing, pl.read_ipc_stream(self.path)], how="diagonal")


class Spool:
    """Keeps frames in memory, and in `folder` once there are many."""

    def __init__(self, folder: Path | str) -> None:
        self._folder = folder
        self._size_bytes = 0.0

    def keep(self, frame: pl.DataFrame) -> KeptFrame:
        self._size_bytes += frame.estimated_size()
        return frame.clone if self._size_bytes < _IN_MEMORY_BYTES else Spooled(frame, self._folder).read
