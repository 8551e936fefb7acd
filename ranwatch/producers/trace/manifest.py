"""`trace.json`: the format version of a trace, and whether it is a recording."""

from pathlib import Path

import msgspec

from ranwatch.errors import InputError
from ranwatch.local_time import Calendar

FORMAT_VERSION = 1
MANIFEST_NAME = "trace.json"


class Manifest(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    recorded: bool = False
    """The rows are in order of arrival, with ticks among them, and must stay so."""
    calendars: dict[str, Calendar] = {}
    """By region, as they were published."""


def read_manifest(trace: Path) -> Manifest:
    """A trace that was put together by hand needs none."""
    path = trace / MANIFEST_NAME
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=Manifest) if path.exists() else Manifest()
    except msgspec.MsgspecError as error:
        raise InputError(f"{path}: {error}") from None
    if manifest.format_version > FORMAT_VERSION:
        raise InputError(f"{path}: format version {manifest.format_version} needs a newer ranwatch")
    return manifest


def write_manifest(trace: Path, manifest: Manifest) -> None:
    (trace / MANIFEST_NAME).write_bytes(msgspec.json.encode(manifest) + b"\n")
