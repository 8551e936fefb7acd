"""Finding the new files of a watched folder, and telling when each has been written to its end.

A national network leaves a million files a day, too many to look at every second. So only the files that
wait are looked at each time. A folder is listed again when its time of modification has changed. A sweep over
all files, as seldom as their number requires, finds those that were rewritten or removed.
"""

import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import NamedTuple

from ranwatch.core.errors import InputError
from ranwatch.formats.tables.files import InputFile
from ranwatch.producers.importers.kinds import kind_of

Version = tuple[int, int]
"""A file's size and its time of modification in ns."""

_IN_TRANSIT = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".writing", ".lock", "~")
_PATIENCE = 12
"""A file that looks unfinished must rest this many times as long."""
# These rates keep each kind of search to a few percent of a core.
_FILES_SWEPT_PER_S = 1_000
_FOLDERS_CHECKED_PER_S = 5_000
_NAMES_LISTED_PER_S = 50_000


def version_of(path: Path | str) -> Version | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - making a Path would triple the cost
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class _Listing(NamedTuple):
    """What a folder held when it was last listed."""

    version: Version | None
    is_confirmed: bool
    """It was listed twice in this version. Once may miss a file that came in the same tick of the clock."""
    files: set[str]
    folders: list[str]


class Arrivals:
    """Knows the files in a folder and below it, by their relative paths, and which of them wait to be read.

    Rest is timed by our own clock, since a copy often keeps its source's time of modification.
    """

    def __init__(self, folder: Path, ignored: Path, settle_s: float, handled: dict[str, Version]) -> None:
        self._root = f"{folder}/"
        self._ignored = os.path.relpath(ignored.resolve(), folder.resolve())
        self._settle_s = settle_s
        self._versions = dict(handled)
        self._waiting_since_s: dict[str, float] = {}
        self._listings: dict[str, _Listing] = {}
        self._next_walk_s = self._next_sweep_s = -inf

    def scan(self, now_s: float) -> list[str]:
        """Notes new and changed files. Gives those that have gone."""
        names = set(self._waiting_since_s)
        if now_s >= self._next_sweep_s:
            self._listings.clear()
            names.update(self._versions, self._walk(now_s))
            self._next_sweep_s = now_s + (len(names) + len(self._listings)) / _FILES_SWEPT_PER_S
        elif now_s >= self._next_walk_s:
            names.update(self._walk(now_s))
        gone = []
        for name in names:
            version = version_of(self._root + name)
            if version is None:
                self._waiting_since_s.pop(name, None)
                gone += [name] if self._versions.pop(name, None) else []
            elif version != self._versions.get(name):
                self._versions[name], self._waiting_since_s[name] = version, now_s
        return gone

    def complete(self, now_s: float, most: int) -> dict[str, Version]:
        """The oldest waiting files that are complete, in the order of their names."""
        found: dict[str, Version] = {}
        for name in sorted(self._waiting_since_s, key=lambda name: (self._versions[name][1], name)):
            if len(found) < most and self._is_complete(name, now_s - self._waiting_since_s[name]):
                found[name] = self._versions[name]
        return dict(sorted(found.items()))

    def mark_handled(self, names: Iterable[str]) -> None:
        """They wait again only if they change."""
        for name in names:
            self._waiting_since_s.pop(name, None)

    def _walk(self, now_s: float) -> list[str]:
        """Gives the files that the last listing of their folder lacked."""
        new: list[str] = []
        listings, prefixes, names_listed = {}, [""], 0
        while prefixes:
            prefix = prefixes.pop()
            old, version = self._listings.get(prefix), version_of(self._root + prefix)
            if old and old.is_confirmed and old.version == version:
                listing = old
            else:
                listing = _Listing(version, old is not None and old.version == version, *self._list(prefix))
                added = listing.files - old.files if old else listing.files
                new += (prefix + name for name in added if _is_meant(name))
                names_listed += len(listing.files)
            listings[prefix] = listing
            prefixes += listing.folders
        self._listings = listings
        rest_s = len(listings) / _FOLDERS_CHECKED_PER_S + names_listed / _NAMES_LISTED_PER_S
        self._next_walk_s = now_s + rest_s
        return new

    def _list(self, prefix: str) -> tuple[set[str], list[str]]:
        _, folders, files = next(os.walk(self._root + prefix), ("", [], []))
        inner = (prefix + name for name in folders if _is_meant(name))
        return set(files), [
            f"{name}/" for name in inner if name != self._ignored and not Path(self._root, name).is_symlink()
        ]

    def _is_complete(self, name: str, rest_s: float) -> bool:
        if rest_s <= 0 or rest_s < self._settle_s:
            return False
        path = Path(self._root + name)
        if not path.is_file() or _is_open_for_writing(path):
            return False
        return rest_s >= _PATIENCE * self._settle_s or not _ends_inside_a_line(path)


def _is_meant(name: str) -> bool:
    return not name.startswith((".", "~$")) and not name.lower().endswith(_IN_TRANSIT)


def _ends_inside_a_line(path: Path) -> bool:
    """Other formats fail to parse when cut short. In a CSV file, 96 may be the start of 9615."""
    with suppress(OSError, InputError), path.open("rb") as file:
        if file.read(2) != b"\x1f\x8b" and kind_of(InputFile(path)) == "text":
            file.seek(max(path.stat().st_size - 2, 0))
            return not file.read().rstrip(b"\0").endswith((b"\n", b"\r"))
    return False


def _is_open_for_writing(path: Path) -> bool:
    """Linux refuses a read lease on a file that is open for writing. Only the file's owner can ask."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with path.open("rb") as file:
            # A writer that arrives during the lease would otherwise end this process with SIGIO.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False
