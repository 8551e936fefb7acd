"""VES events of the perf3gpp domain (ONAP Common Event Format 30.1), singly or in a batch."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

import msgspec
import polars as pl

from ranwatch.core.calendar import DAY_MS, SECOND_MS
from ranwatch.formats.times import LATEST_MS
from ranwatch.formats.vendors.cell_ids import CellIds
from ranwatch.formats.vendors.counters import CounterRows
from ranwatch.formats.vendors.measurements import MeasuredObject, from_objects
from ranwatch.formats.vendors.names import load_names
from ranwatch.formats.vendors.objects import ObjectNames

VES_MARK = b'"commonEventHeader"'
_LONGEST_PERIOD_MS = 31 * DAY_MS
_LEAST_MILLISECONDS = 1e11
_LEAST_MICROSECONDS = 1e14
"""ONAP's own mapper writes milliseconds where the format says microseconds."""


class _Part(msgspec.Struct, rename="camel", gc=False):
    pass


class _Result(_Part):
    p: int
    s_value: str | None = None
    i_value: float | None = None
    r_value: float | None = None


class _Values(_Part):
    meas_obj_inst_id: str
    meas_results: list[_Result]
    suspect_flag: str | bool = False


class _Types(_Part):
    s_meas_types_list: list[str] = msgspec.field(default_factory=list)
    i_meas_types_list: list[int] = msgspec.field(default_factory=list)


class _Info(_Part):
    meas_types: _Types
    meas_values_list: list[_Values]


class _Collection(_Part):
    granularity_period: float
    measured_entity_dn: str
    meas_info_list: list[_Info]


class _Fields(_Part):
    meas_data_collection: _Collection


class _EventHeader(_Part):
    domain: str
    event_id: str
    event_name: str
    source_name: str
    start_epoch_microsec: float
    last_epoch_microsec: float


class _Event(_Part):
    common_event_header: _EventHeader
    fields: _Fields | None = msgspec.field(default=None, name="perf3gppFields")


class _Message(_Part):
    event: _Event | None = None
    event_list: list[_Event] | None = None


_DECODER = msgspec.json.Decoder(_Message | list[_Message], strict=False)


def ves_records(message: bytes) -> pl.DataFrame:
    """The counters of cells in a message, as a raw `kpis` frame. Raises ValueError with the cause."""
    rows = CounterRows(_object_names(), load_names(), CellIds(), Counter())
    measured = rows.measurements(from_objects(list(ves_objects(message, 1))))
    frames = [frame for _, frame in rows.frames(measured, ("kpis",))]
    nothing = pl.DataFrame(schema={"_line": pl.Int64, "time": pl.Datetime("ms", "UTC"), "cell_id": pl.String})
    return pl.concat([nothing, *frames], how="diagonal")


def ves_objects(message: bytes, line: int) -> Iterator[MeasuredObject]:
    """Raises ValueError with the cause."""
    for event in _events(message):
        header = event.common_event_header
        if header.domain != "perf3gpp" or event.fields is None:
            raise ValueError(f"a VES event of the domain {header.domain[:40]!r} without perf3gppFields")
        collection = event.fields.meas_data_collection
        node = collection.measured_entity_dn or header.source_name
        period = _period(header, collection.granularity_period)
        for info in collection.meas_info_list:
            types = info.meas_types.s_meas_types_list or list(map(str, info.meas_types.i_meas_types_list))
            for values in info.meas_values_list:
                results = values.meas_results
                if not all(1 <= result.p <= len(types) for result in results):
                    raise ValueError(f"a VES result has a p outside its {len(types)} measTypes")
                described = ("", node, values.meas_obj_inst_id, *period, line)
                is_suspect = str(values.suspect_flag).lower() == "true"
                names = [types[result.p - 1] for result in results]
                texts = [result.s_value or _number(result) for result in results]
                yield MeasuredObject(*described, is_suspect, names, texts)


def _events(message: bytes) -> list[_Event]:
    try:
        found = _DECODER.decode(message)
    except RecursionError:
        raise ValueError("not a valid VES event: it is nested too deeply") from None
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise ValueError(f"not a valid VES event: {error}") from None
    messages = found if isinstance(found, list) else [found]
    if any(one.event is None and one.event_list is None for one in messages):
        raise ValueError("not a valid VES event: it has neither `event` nor `eventList`")
    return [event for one in messages for event in ([one.event] if one.event else one.event_list or [])]


def _period(header: _EventHeader, granularity_s: float) -> tuple[int, float]:
    """Its start in ms and its length in seconds. Some senders put the period's end in both of the times."""
    start_ms, end_ms = (
        time / 1000 if time >= _LEAST_MICROSECONDS else time * 1000 if time < _LEAST_MILLISECONDS else time
        for time in (header.start_epoch_microsec, header.last_epoch_microsec)
    )
    if end_ms - start_ms < SECOND_MS and 0 < granularity_s * SECOND_MS <= _LONGEST_PERIOD_MS:
        start_ms = end_ms - granularity_s * SECOND_MS
    if not 0 <= start_ms < end_ms <= LATEST_MS:
        raise ValueError("the times and granularityPeriod of a VES event give no period from 1970 to 2069")
    return round(start_ms), (end_ms - start_ms) / SECOND_MS


def _number(result: _Result) -> str | None:
    number = result.i_value if result.r_value is None else result.r_value
    return None if number is None else repr(number)


@cache
def _object_names() -> ObjectNames:
    return ObjectNames(load_names())
