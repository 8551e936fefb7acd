"""The counters of a TS 32.401 file, whose root is `mdc`."""

from collections.abc import Iterator

from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.vendors.measurements import MeasuredObject
from ranwatch.formats.xml_files.own_elements import own_children, own_elements
from ranwatch.formats.xml_files.parsing import (
    Element,
    duration_s,
    invalid,
    local_name,
    means_true,
    text_of,
    time_ms,
)

_MAX_COUNTERS = 50_000
_PARENTS = {"sn": "mfh", "md": "mdc", "neun": "neid", "nedn": "neid", "mi": "md"}
_PARENTS |= dict.fromkeys(["mts", "gp", "mt"], "mi")


def mdc_objects(file: InputFile, timezone: str) -> Iterator[MeasuredObject]:
    header: dict[str, str] = {}
    counters: dict[str, str] = {}
    for element in own_elements(file, "mv", _PARENTS):
        match local_name(element):
            case "mv":
                try:
                    yield _measured(element, header, counters, timezone)
                except ValueError as error:
                    raise invalid(file, element, error) from None
            case "mt" if len(counters) < _MAX_COUNTERS:
                counters[element.get("p") or str(len(counters) + 1)] = text_of(element)
            case "mt":
                raise invalid(file, element, f"more than the limit of {_MAX_COUNTERS:,} counters")
            case "mi":
                counters, header = {}, header | {"mts": "", "gp": ""}
            case "md":
                header |= {"neun": "", "nedn": ""}
            case name:
                header[name] = text_of(element)


def _measured(mv: Element, header: dict[str, str], counters: dict[str, str], timezone: str) -> MeasuredObject:
    period_s = duration_s(header.get("gp", ""))
    start_ms = time_ms(header.get("mts", ""), timezone) - round(1000 * period_s)
    results = list(own_children(mv, "r"))
    if results and results[0].get("p"):
        names = [counters.get(result.get("p", ""), "") for result in results]
        if not all(names):
            raise ValueError("a result has a p that no mt has")
    elif len(names := list(counters.values()) if results else []) != len(results):
        raise ValueError(f"{len(results)} results for {len(names)} counters")
    if not (name := text_of(next(own_children(mv, "moid"), None))):
        raise ValueError("mv has no moid")
    node = header.get("nedn") or header.get("neun") or header.get("sn", "")
    is_suspect = means_true(text_of(next(own_children(mv, "sf"), None)))
    values = [result.text for result in results]
    return MeasuredObject("", node, name, start_ms, period_s, mv.sourceline or 0, is_suspect, names, values)  # type: ignore[arg-type]
