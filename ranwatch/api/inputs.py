"""The data frames that a caller of `ranwatch.replay` may pass."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import polars as pl

from ranwatch.core.errors import InputError

Frame = Any
"""A Polars DataFrame or LazyFrame, or a pandas DataFrame."""


@contextmanager
def as_trace(frames: Mapping[str, Frame]) -> Iterator[Path]:
    """A private temporary trace, so that frames are read by the very code that reads files."""
    with TemporaryDirectory(prefix="ranwatch-") as name:
        folder = Path(name)
        for stream, frame in frames.items():
            _write_parquet(stream, frame, folder / f"{stream}.parquet")
        try:
            yield folder
        except InputError as error:
            raise InputError(in_frames_terms(str(error), folder)) from None


def in_frames_terms(message: str, folder: Path) -> str:
    """The message without the temporary files, which the caller never saw."""
    for path in folder.iterdir():
        message = message.replace(f"{path}, line", f"{path}, row").replace(
            str(path), f"the {path.stem} frame"
        )
    return message


def _write_parquet(stream: str, frame: Frame, path: Path) -> None:
    try:
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            frame.lazy().sink_parquet(path, compression="lz4", statistics=False)
        elif any(
            kind.__module__.startswith("pandas") and kind.__name__ == "DataFrame"
            for kind in type(frame).mro()
        ):
            # Times and ids are often the index. DuckDB reads pandas without the pyarrow that Polars needs.
            index = [name for name in frame.index.names if name is not None and name not in frame.columns]
            with duckdb.connect() as database:
                database.from_df(frame.reset_index(index) if index else frame).write_parquet(str(path))
        else:
            raise InputError(f"{stream}: expected a Polars or pandas DataFrame, not {type(frame).__name__}")
    except (pl.exceptions.PolarsError, duckdb.Error) as error:
        raise InputError(f"the {stream} frame cannot be read: {str(error).splitlines()[0]}") from None
