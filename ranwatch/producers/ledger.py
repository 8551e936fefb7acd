"""Which files of a watched folder have been sent."""

import os
import sqlite3
from pathlib import Path

from ranwatch.core.errors import InputError
from ranwatch.producers.arrivals import Version


class Ledger:
    """The version of each file that has been sent. It stays locked, so that a second watcher stops."""

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(folder / "sent.sqlite", timeout=0)
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS sent (name BLOB PRIMARY KEY, size, modified_ns); COMMIT;"
            )
        except (OSError, sqlite3.Error) as error:
            is_locked = getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY"
            cause = "another watcher uses it" if is_locked else f"{error}; name another folder with --state"
            raise InputError(f"{folder}: {cause}") from None

    def sent(self) -> dict[str, Version]:
        rows = self._database.execute("SELECT * FROM sent")
        return {os.fsdecode(name): (size, modified_ns) for name, size, modified_ns in rows}

    def record(self, versions: dict[str, Version]) -> None:
        with self._database:
            rows = ((os.fsencode(name), *version) for name, version in versions.items())
            self._database.executemany("REPLACE INTO sent VALUES (?, ?, ?)", rows)

    def forget(self, names: list[str]) -> None:
        with self._database:
            rows = ([os.fsencode(name)] for name in names)
            self._database.executemany("DELETE FROM sent WHERE name = ?", rows)

    def close(self) -> None:
        self._database.close()
