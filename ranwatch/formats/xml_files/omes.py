"""The counters of a file in Nokia's own format, OMeS."""

import re
from collections.abc import Iterator

from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.vendors.measurements import MeasuredObject
from ranwatch.formats.xml_files.own_elements import own_children, own_elements
from ranwatch.formats.xml_files.parsing import (
    Element,
    duration_s,
    invalid,
    local_name,
    text_of,
    time_ms,
)

_NAME_PREFIX = re.compile(r"^(DN:)?(NE-)?")


def omes_objects(file: InputFile, timezone: str) -> Iterator[MeasuredObject]:
    for result in own_elements(file, "PMMOResult"):
        try:
            yield _measured(result, timezone)
        except ValueError as error:
            raise invalid(file, result, error) from None


def _measured(result: Element, timezone: str) -> MeasuredObject:
    setup = next(result.iterancestors("{*}PMSetup"), None)
    if setup is None:
        raise ValueError("PMMOResult stands outside any PMSetup")
    start_ms, period_s = (
        time_ms(setup.get("startTime", ""), timezone),
        duration_s(setup.get("interval", ""), "M"),
    )
    # A second MO narrows the first, to a network or to a neighbour.
    parts = [text for named in own_children(result, "MO") for text in _texts(named)]
    name = "/".join(_NAME_PREFIX.sub("", part) for part in parts if part)
    if not name:
        raise ValueError("PMMOResult has no MO")
    counters = [
        counter
        for group in own_children(result)
        if local_name(group) != "MO"
        for counter in own_children(group)
    ]
    names, values = list(map(local_name, counters)), [counter.text for counter in counters]
    return MeasuredObject("", "", name, start_ms, period_s, result.sourceline or 0, False, names, values)  # type: ignore[arg-type]


def _texts(element: Element) -> list[str]:
    return [text_of(element), *(text for child in own_children(element) for text in _texts(child))]
