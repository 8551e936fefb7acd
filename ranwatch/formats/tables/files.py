"""Opening a file, gzipped or not, within the limits on its size."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any, Self

import chardet
from isal import igzip, igzip_lib

from ranwatch.core.errors import InputError
from ranwatch.core.settings.imports import ImportSettings

MAX_LINE_BYTES = 8_000_000
MAX_PACKING_RATIO = 500
"""Counter files shrink about 30 times in gzip. Only filler shrinks 500 times."""
_PACKING_CHECKED_FROM_BYTES = 20_000_000
_DETECTED_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "gb18030", "cp1252"]
_HEAD_BYTES = 200_000
_FIRST_BYTES = 512


def most_unpacked_bytes(stored_bytes: float) -> float:
    return max(_PACKING_CHECKED_FROM_BYTES, MAX_PACKING_RATIO * stored_bytes)


@dataclass(frozen=True)
class InputFile:
    """A file that can be read from its start any number of times."""

    path: Path
    encoding: str | None = None
    max_bytes: float = inf
    on_progress: Callable[[int], None] = lambda stored_bytes_read: None
    label: str | None = None
    """What messages call it, if not by its path."""
    allowance_bytes: float | None = None
    """For a file from an archive: its share of what the whole archive may unpack to."""

    @classmethod
    def under(cls, settings: ImportSettings, path: Path) -> Self:
        return cls(path, settings.encoding, settings.max_file_gb * 1e9)

    def __str__(self) -> str:
        return self.label or str(self.path)

    def head(self) -> bytes:
        with self.open_bytes() as stream:
            return stream.read(_HEAD_BYTES)

    @cached_property
    def first_bytes(self) -> bytes:
        """Enough to tell most formats."""
        with self.open_bytes() as stream:
            return stream.read(_FIRST_BYTES)

    @cached_property
    def digest(self) -> bytes:
        """Tells this file's stored content from any other's."""
        with self.path.open("rb") as stored:
            return hashlib.file_digest(stored, "sha256").digest()

    @cached_property
    def text_encoding(self) -> str:
        if self.encoding:
            return self.encoding
        found = chardet.detect(self.head(), include_encodings=_DETECTED_ENCODINGS, no_match_encoding="utf-8")
        # Accents may yet follow a plain beginning.
        return (found["encoding"] or "utf-8").lower().replace("ascii", "utf-8")

    @contextmanager
    def open_bytes(self) -> Iterator[io.BufferedReader]:
        try:
            with self.path.open("rb") as stored:
                self.check_size(self.path.stat().st_size)
                yield io.BufferedReader(_Unpacked(self, stored))
        except (EOFError, igzip_lib.IsalError, igzip.BadGzipFile) as error:  # type: ignore[misc]
            raise InputError(f"{self}: the gzip data is cut short or damaged ({error})") from None
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None

    @contextmanager
    def open_text(self) -> Iterator[io.TextIOWrapper]:
        encoding = self.text_encoding
        with self.open_bytes() as stream:
            try:
                yield io.TextIOWrapper(stream, encoding)
            except UnicodeError:
                raise InputError(
                    f"{self}: this is not {encoding} text; name its encoding, as in "
                    "--set imports.encoding=gb18030"
                ) from None

    def check_size(self, unpacked_bytes: int, stored_bytes: float = inf) -> None:
        if unpacked_bytes > (self.allowance_bytes or most_unpacked_bytes(stored_bytes)):
            raise InputError(f"{self}: unpacks to over the limit of {MAX_PACKING_RATIO} times its size")
        if unpacked_bytes > self.max_bytes:
            raise InputError(
                f"{self}: larger than the limit of {self.max_bytes / 1e9:g} GB; "
                "split it, or raise imports.max_file_gb"
            )


class _Unpacked(io.RawIOBase):
    """The content of a file that may be gzipped. Reading past a limit raises InputError."""

    def __init__(self, file: InputFile, stored: io.BufferedReader) -> None:
        self._file = file
        self._stored = stored
        self._content = igzip.IGzipFile(fileobj=stored) if stored.peek(2)[:2] == b"\x1f\x8b" else stored
        self._bytes_given = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._content.readinto(buffer)
        self._bytes_given += size
        position = self._stored.tell()
        self._file.check_size(self._bytes_given, position)
        self._file.on_progress(position)
        return size
