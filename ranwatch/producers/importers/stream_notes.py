"""What an import learnt of each stream of its trace, so that the next one need not read them again."""

from contextlib import suppress
from pathlib import Path

import msgspec
import polars as pl

from ranwatch.producers.importers.coverage import StreamCoverage
from ranwatch.producers.trace.reader import trace_files
from ranwatch.streams.state_codec import decode_state, encode_state

_NOTES_NAME = ".import-notes"
"""Only a cache: without it, an import reads the whole trace."""


class StreamNote(msgspec.Struct):
    """It holds while the stream's files keep their names, sizes and times of modification."""

    coverage: StreamCoverage
    columns: list[str]
    """Those of the stream's file, if an import wrote it. Otherwise none."""
    files: list[tuple[str, int, int]] = []


def read_notes(trace: Path) -> dict[str, StreamNote]:
    """By stream, the notes that still hold."""
    with suppress(OSError, ValueError, msgspec.MsgspecError, pl.exceptions.PolarsError):
        notes = decode_state((trace / _NOTES_NAME).read_bytes(), dict[str, StreamNote])
        return {
            stream: note
            for stream, note in notes.items()
            if note.files == _files_of(trace, stream) and note.coverage.is_complete_for(stream)
        }
    return {}


def write_notes(trace: Path, notes: dict[str, StreamNote]) -> None:
    """Call this once the streams' files are in place."""
    for stream, note in notes.items():
        note.files = _files_of(trace, stream)
    (trace / _NOTES_NAME).write_bytes(encode_state(notes))


def _files_of(trace: Path, stream: str) -> list[tuple[str, int, int]]:
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in trace_files(trace, stream)]
