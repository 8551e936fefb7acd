"""Frames that wait on disk."""

from pathlib import Path
from tempfile import NamedTemporaryFile

import polars as pl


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
