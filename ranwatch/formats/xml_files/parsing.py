"""Parsing untrusted XML in bounded memory, without entities or network access."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import chain
from typing import Any, cast
from zoneinfo import ZoneInfo

import msgspec
from lxml import etree

from ranwatch.core.errors import InputError
from ranwatch.formats.tables.files import MAX_LINE_BYTES, InputFile

Element = etree._Element

SAFE_PARSING: dict[str, Any] = {
    "resolve_entities": False,
    "no_network": True,
    "load_dtd": False,
    "remove_blank_text": True,
    "remove_comments": True,
    "remove_pis": True,
}
"""Do not add `collect_ids=False`: with it, libxml2 opens the file that a DOCTYPE names."""
_FEED_BYTES = 64_000
_SNIFFED_BYTES = 512
_ROOT_WITHIN_BYTES = 1_000_000
_LONGEST_PERIOD_S = 366 * 86_400
_SPACE_BEFORE_DECLARATION = re.compile(rb"(\s+)(<\?xml[^>]*>)")
_COMPACT_TIME = re.compile(r"(\d{8})(\d{4}|\d{6}(?:\.\d+)?)(Z|[-+][\d:]+)?")


def root_name(file: InputFile) -> str:
    """The root element's name. A file that declares entities is refused."""
    parser = etree.XMLPullParser(events=("start",), **SAFE_PARSING)
    for data in chain([declaration_first(file.first_bytes)], _blocks_after(file, len(file.first_bytes))):
        with syntax_explained(file, parser):
            parser.feed(data) if data else parser.close()
            for root in _elements_of(parser):
                if (dtd := root.getroottree().docinfo.internalDTD) and dtd.entities():  # type: ignore[attr-defined]
                    raise InputError(f"{file}: declares XML entities, which operators' files have no use for")
                return local_name(root)
    raise InputError(f"{file}: no XML element begins within the limit of 1 MB")


def declaration_first(start: bytes) -> bytes:
    """Moves blank lines behind the declaration, where XML allows them. Other lines keep their numbers."""
    found = _SPACE_BEFORE_DECLARATION.match(start)
    return found[2] + found[1] + start[found.end() :] if found else start


def _blocks_after(file: InputFile, start: int) -> Iterator[bytes]:
    with file.open_bytes() as stream:
        stream.read(start)
        yield from (stream.read(_SNIFFED_BYTES) for _ in range(_ROOT_WITHIN_BYTES // _SNIFFED_BYTES))


def finished_elements(file: InputFile, *names: str) -> Iterator[Element]:
    """The elements with these names, each once it is whole and while its parents' attributes can be read.

    Each is then dropped with all that came before it. So a reader must name every element that it needs.
    """
    parser = etree.XMLPullParser(events=("end",), tag=[f"{{*}}{name}" for name in names], **SAFE_PARSING)
    held_bytes, is_first = 0, True
    with file.open_bytes() as stream:
        while data := stream.read(_FEED_BYTES):
            with syntax_explained(file, parser):
                parser.feed(declaration_first(data) if is_first else data)
            held_bytes, is_first = held_bytes + len(data), False
            finished = list(_elements_of(parser))
            yield from finished
            if finished:
                held_bytes = 0
                _drop_up_to(finished.pop(), finished)
            if held_bytes > MAX_LINE_BYTES:
                raise InputError(
                    f"{file}: over the limit of {MAX_LINE_BYTES // 10**6} MB without a whole <{names[-1]}>"
                )
    with syntax_explained(file, parser):
        parser.close()
    yield from _elements_of(parser)


def _drop_up_to(last: Element, earlier: list[Element]) -> None:
    # Without Python references to them, lxml frees the elements and does not move them.
    earlier.clear()
    last.clear()
    while (parent := last.getparent()) is not None:
        del parent[: parent.index(last)]
        last = parent


def _elements_of(parser: etree.XMLPullParser) -> Iterator[Element]:
    return (cast(Element, element) for _, element in parser.read_events())


@contextmanager
def syntax_explained(file: InputFile, parser: etree.XMLParser) -> Iterator[None]:
    """Refuses the file for the first fault that the parser meets. Some faults are logged and not raised."""
    faults = []
    try:
        yield
    except etree.XMLSyntaxError as error:
        faults.append((error.lineno, str(error.msg)))
    logged = parser.feed_error_log.filter_from_errors()
    for line, message in [*((entry.line, entry.message) for entry in logged), *faults]:
        cause = re.sub(r", line \d+, column \d+$|, (use|try) XML_PARSE_HUGE.*", "", message, flags=re.S)
        raise InputError(f"{file}, line {line}: not valid XML: {cause.strip()}")


def invalid(file: InputFile, element: Element, cause: object) -> InputError:
    return InputError(f"{file}, line {element.sourceline}: {cause}")


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def text_of(element: Element | None) -> str:
    return "" if element is None else (element.text or "").strip()


def means_true(text: str | None) -> bool:
    return (text or "").strip().lower() in ("true", "1")


@lru_cache(maxsize=1000)
def time_ms(written: str, timezone: str) -> int:
    """Raises ValueError unless the time is in ISO 8601 or is spelt like 202603021115+0300."""
    compact = _COMPACT_TIME.fullmatch(written.strip())
    try:
        time = datetime.fromisoformat("{}T{}{}".format(*compact.groups("")) if compact else written.strip())
        return round(1000 * (time if time.tzinfo else time.replace(tzinfo=ZoneInfo(timezone))).timestamp())
    except (ValueError, OverflowError):
        raise ValueError(f"the time {written[:40]!r} is not in ISO 8601") from None


@lru_cache(maxsize=100)
def duration_s(written: str, unit: str = "S") -> float:
    """Raises ValueError unless it is an ISO 8601 duration, or a number of seconds (S) or minutes (M)."""
    text = written.strip()
    try:
        seconds = msgspec.convert(f"PT{text}{unit}" if text.isdecimal() else text, timedelta).total_seconds()
    except msgspec.ValidationError:
        seconds = 0
    if not 0 < seconds <= _LONGEST_PERIOD_S:
        raise ValueError(f"the duration {written[:40]!r} is not one such as PT900S")
    return seconds
