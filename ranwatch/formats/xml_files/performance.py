"""The values of a 3GPP performance file (TS 32.435, TS 28.532), with no Python step per value.

A `measData` is a node. Each `measInfo` in it has a period, counter names numbered by `p`, and a `measValue`
for each measured object. Names and results come one to an element, or in lists that are parted by spaces.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ranwatch.core.arrays import Flags, Ints
from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.vendors.measurements import OBJECT_COLUMNS, WrittenValues, factorised, places_within
from ranwatch.formats.xml_files.parsing import duration_s, means_true, time_ms
from ranwatch.formats.xml_files.tags import Attributes, Tags, last_before, tag_tables

ROOTS = ("measCollecFile", "measDataFile", "MeasDataFile")
_ELEMENTS = (
    *ROOTS, "fileHeader", "fileSender", "fileFooter", "measCollec", "measData", "MeasData", "managedElement",
    "measEntity", "measInfo", "job", "granPeriod", "repPeriod", "measTypes", "measType", "measValue",
    "measResults", "r", "suspect",
)  # fmt: skip
_MAX_P = 1 << 31
"""A counter's key is the number of its `measInfo` times this, plus its p."""


def performance_values(files: Iterable[InputFile], timezone: str) -> Iterator[WrittenValues]:
    """The files' roots must be among `ROOTS`. Each object also has its `_file`."""
    for tags in tag_tables(files, ("measData", "measInfo", "measValue"), _ELEMENTS):
        _refuse_hidden_measurements(tags)
        if not len(places := tags.named("measValue")):
            continue
        group_of_object = _owners(tags, places, "a measValue", "measInfo")
        objects = _objects(tags, places, group_of_object, timezone)
        names, name_codes, name_keys = _counter_names(tags)
        object_of, p, texts = _results(tags, name_keys, group_of_object)
        keys = group_of_object.take(object_of) * _MAX_P + p
        found = np.searchsorted(name_keys, keys)
        if (unknown := np.append(name_keys, -1).take(found) != keys).any():
            raise tags.invalid(places[object_of[unknown.argmax()]], "a result has a p that no measType has")
        yield WrittenValues(objects, names, object_of, name_codes.take(found), texts)


def _refuse_hidden_measurements(tags: Tags) -> None:
    """If an unknown element is wrapped around real measurements, leaving it out would lose them unnoticed."""
    if len(hidden := tags.hidden("measValue")):
        are_real = tags.read(hidden, lambda given: "measObjLdn" in given, bool)
        if are_real.any():
            cause = "a measValue is in a vendor's own element or namespace, whose meaning is unknown"
            raise tags.invalid(hidden[are_real.argmax()], cause)


def _objects(tags: Tags, places: Ints, group_of_object: Ints, timezone: str) -> pl.DataFrame:
    """The `measValue` elements at these places, as `WrittenValues.objects`."""
    file_of = last_before(places, tags.roots)
    periods = _required_child(tags, "measInfo", group_of_object, "granPeriod")
    node_of = _owners(tags, places, "a measValue", "measData")
    entities = _required_child(tags, "measData", node_of, "managedElement", "measEntity")
    nodes = tags.read(entities, partial(_first_of, ("localDn", "userLabel")), object)
    senders = _of_files(tags, "fileSender", "localDn", "senderName")
    texts = {
        "prefix": _of_files(tags, "fileHeader", "dnPrefix")[file_of],
        "node": np.where(nodes != "", nodes, senders[file_of]),
        "object": tags.read(places, _object_name, object),
        "_file": np.array(list(map(str, tags.files)), object)[file_of],
    }
    return pl.DataFrame(
        {
            **{name: pl.Series(values.tolist(), dtype=pl.String) for name, values in texts.items()},
            "start_ms": tags.read(periods, partial(_start_ms, timezone), np.int64),
            "period_s": tags.read(periods, _period_s, np.float64),
            "_line": tags.lines[places],
            "suspect": _are_suspect(tags, len(places)),
        }
    )[[*OBJECT_COLUMNS, "suspect", "_file"]]


def _of_files(tags: Tags, name: str, *attributes: str) -> NDArray[np.object_]:
    """For each file, the first of these attributes that its element has, or an empty text."""
    places, values = tags.named(name), np.full(len(tags.files), "", object)
    values[last_before(places, tags.roots)] = tags.read(places, partial(_first_of, attributes), object)
    return values


def _are_suspect(tags: Tags, count: int) -> Flags:
    flags = tags.named("suspect")
    is_raised = np.array([means_true(text) for text in tags.texts(flags).to_list()], bool)
    return np.bincount(_owners(tags, flags, "a result", "measValue")[is_raised], minlength=count) > 0


def _counter_names(tags: Tags) -> tuple[list[str], Ints, Ints]:
    """The distinct names; and for each mention of one, in the order of the keys, its name and its key."""
    single, lists = tags.named("measType"), tags.named("measTypes")
    listed, lengths = _words(tags.texts(lists))
    distinct, codes = factorised(pl.concat([tags.texts(single).fill_null(""), listed]))
    groups = np.r_[tags.owners(single, "measInfo"), np.repeat(tags.owners(lists, "measInfo"), lengths)]
    keys = groups * _MAX_P + np.r_[tags.read(single, _p, np.int64), places_within(lengths) + 1]
    order = np.argsort(keys, kind="stable")
    return distinct.str.strip_chars().to_list(), codes[order].astype(np.int32), keys[order]


def _results(tags: Tags, name_keys: Ints, group_of_object: Ints) -> tuple[Ints, Ints, pl.Series]:
    """The object, the p and the text of each result."""
    single, lists = tags.named("r"), tags.named("measResults")
    listed, lengths = _words(tags.texts(lists))
    owners = _owners(tags, lists, "a result", "measValue")
    first_keys = group_of_object[owners] * _MAX_P
    expected = np.searchsorted(name_keys, first_keys + _MAX_P) - np.searchsorted(name_keys, first_keys)
    # An empty list is how some nodes say that they measured nothing.
    if (wrong := (lengths != expected) & (lengths > 0)).any():
        at = wrong.argmax()
        raise tags.invalid(lists[at], f"{lengths[at]} measResults for {expected[at]} measTypes")
    return (
        np.r_[_owners(tags, single, "a result", "measValue"), np.repeat(owners, lengths)].astype(np.int32),
        np.r_[tags.read(single, _p, np.int64), places_within(lengths) + 1],
        pl.concat([tags.texts(single), listed], rechunk=True),
    )


def _words(lists: pl.Series) -> tuple[pl.Series, Ints]:
    """The words of all the lists, and how many each has."""
    if lists.is_empty():
        return lists, np.zeros(0, np.int64)
    lists = lists.fill_null("").str.strip_chars()
    if lists.str.contains_any(["  ", "\n", "\r", "\t"]).any():
        lists = lists.str.replace_all(r"\s+", " ")
    lengths = lists.str.count_matches(" ", literal=True) + (lists != "")
    return lists.filter(lists != "").str.split(" ").explode(), lengths.to_numpy().astype(np.int64)


def _owners(tags: Tags, places: Ints, what: str, parent: str) -> Ints:
    owners = tags.owners(places, parent)
    if (outside := owners < 0).any():
        raise tags.invalid(places[outside.argmax()], f"{what} stands outside any {parent}")
    return owners


def _required_child(tags: Tags, parent: str, numbers: Ints, *names: str) -> Ints:
    """For each of these parents, the place of its first child with one of the names."""
    children = np.sort(np.concatenate([tags.named(name) for name in names]))
    parents = tags.named(parent)[numbers]
    first = np.searchsorted(children, parents)
    if (lacking := np.append(tags.owners(children, parent), -1)[first] != numbers).any():
        raise tags.invalid(parents[lacking.argmax()], f"{parent} has no {' or '.join(names)}")
    return children[first]


def _first_of(attributes: tuple[str, ...], given: Attributes) -> str:
    return next(filter(None, map(given.get, attributes)), "")


def _object_name(given: Attributes) -> str:
    if "measObjLdn" not in given:
        raise ValueError("measValue has no measObjLdn")
    return given["measObjLdn"]


def _period_s(given: Attributes) -> float:
    return duration_s(given.get("duration", ""))


def _start_ms(timezone: str, given: Attributes) -> int:
    return time_ms(given.get("endTime", ""), timezone) - round(1000 * _period_s(given))


def _p(given: Attributes) -> int:
    p = given.get("p", "").strip()
    if not (p.isdecimal() and len(p) < 20 and int(p) < _MAX_P):
        raise ValueError(f"a counter or result needs a number as its p, and has {p[:40]!r}")
    return int(p)
