"""The files inside zip and tar archives.

They are copied to a private folder under numbers, so no name or link in an archive decides where anything is
written.
"""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO

from ranwatch.core.errors import InputError
from ranwatch.formats.tables.files import InputFile, most_unpacked_bytes

MAX_MEMBERS = 100_000
MAX_DEPTH = 3
_COPIED_BYTES = 1 << 20
_MAX_TAR_HEADER_BYTES = 100_000
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
)
_DOCUMENTS = {".pdf", ".doc", ".docx", ".png", ".jpg", ".htm", ".html", ".xsl", ".xsd", ".dtd", ".md", ".md5"}


class Archive:
    """One archive that the user gave. The archives inside it share its limits."""

    def __init__(self, file: InputFile, folder: Path) -> None:
        self.skipped: list[str] = []
        """The members that are documents."""
        self._outermost = file
        self._folder = folder
        self._members = 0
        self._unpacked_bytes = 0
        self._stored_bytes = file.path.stat().st_size

    def members(self, file: InputFile, kind: str, depth: int) -> list[InputFile]:
        """The files of `file`, which is this archive or one inside it. `kind` is `zip` or `tar`."""
        if depth >= MAX_DEPTH:
            raise InputError(f"{file}: archives are nested deeper than the limit of {MAX_DEPTH}")
        found = []
        try:
            for name, content in self._zipped(file) if kind == "zip" else self._tarred(file):
                path = PurePosixPath(name.replace("\\", "/"))
                if path.suffix.lower() in _DOCUMENTS or path.name.lower().startswith("readme"):
                    self.skipped.append(name)
                elif not path.name.startswith((".", "~$")):
                    label = f"{file}/{name[:200]}".encode(errors="replace").decode()
                    copy = self._copied(content)
                    found.append(replace(file, path=copy, label=label, on_progress=lambda stored_bytes: None))
        except (*_DAMAGE, OSError) as error:
            raise InputError(f"{file}: the {kind} archive cannot be unpacked ({str(error)[:100]})") from None
        file.on_progress(self._stored_bytes)
        # A file inside may be packed too.
        ratio = max(most_unpacked_bytes(self._stored_bytes) / max(self._unpacked_bytes, 1), 1)
        return [
            replace(one, allowance_bytes=ratio * one.path.stat().st_size) for one in sorted(found, key=str)
        ]

    def _zipped(self, file: InputFile) -> Iterator[tuple[str, IO[bytes]]]:
        with zipfile.ZipFile(file.path) as archive:
            listed = archive.infolist()
            self._count(len(listed))
            self._check_size(self._unpacked_bytes + sum(member.file_size for member in listed))
            for member in listed:
                # Python unpacks bzip2 and LZMA without a bound on what one read gives.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError("only the usual compression, deflate, is read")
                if member.flag_bits & 1:
                    raise ValueError("it is encrypted")
                if not member.filename.endswith("/"):
                    with archive.open(member) as content:
                        yield member.filename, content

    def _tarred(self, file: InputFile) -> Iterator[tuple[str, IO[bytes]]]:
        with file.open_bytes() as stream, tarfile.open(fileobj=stream, mode="r|", tarinfo=_Member) as archive:
            for member in archive:
                self._count(1)
                self._check_size(self._unpacked_bytes + member.size)
                if member.isfile() and (content := archive.extractfile(member)):
                    yield member.name, content

    def _copied(self, content: IO[bytes]) -> Path:
        path = self._folder / str(self._unpacked_bytes)
        with path.open("xb") as copy:
            while data := content.read(_COPIED_BYTES):
                self._unpacked_bytes += len(data)
                self._check_size(self._unpacked_bytes)
                copy.write(data)
        # An empty file too needs a name of its own.
        self._unpacked_bytes += 1
        return path

    def _count(self, members: int) -> None:
        self._members += members
        if self._members > MAX_MEMBERS:
            raise InputError(f"{self._outermost}: more than the limit of {MAX_MEMBERS:,} files in an archive")

    def _check_size(self, unpacked_bytes: int) -> None:
        self._outermost.check_size(unpacked_bytes, self._stored_bytes)


class _Member(tarfile.TarInfo):
    """Refuses the long names and extended headers that `tarfile` would hold in memory whatever their size."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> "_Member":
        member = super().frombuf(buf, encoding, errors)
        if member.size < 0 or (not member.isfile() and member.size > _MAX_TAR_HEADER_BYTES):
            raise ValueError("a header is larger than the limit of 100 kB")
        return member
