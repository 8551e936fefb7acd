"""The values of a 3GPP performance file (TS 32.435, TS 28.532), with no Python step per value.

In lxml's spelling "<" and ">" occur only around tags. So a CSV reader with those two as its line end and
separator turns a piece of the file into a table of tags and the texts that follow them.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from html import unescape

import numpy as np
import polars as pl

from ranwatch.core.arrays import Ints
from ranwatch.core.errors import InputError
from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.vendors.measurements import (
    OBJECT_COLUMNS,
    Measurements,
    factorised,
    from_texts,
    places_within,
)
from ranwatch.formats.xml_files.pieces import XmlPiece, xml_pieces

_NAMES = ("r", "measInfo", "measValue", "measType", "measTypes", "measResults", "suspect", "/measValue")
_TAG = r'^(?<name>/?[A-Za-z]+)(?:(?: [^ ]+)? p=" *(?<p>[0-9]+) *")?'
_MAX_P = 1 << 31
_PER_GROUP = ("prefix", "node", "start_ms", "period_s")


def performance_measurements(
    files: Iterable[InputFile], timezone: str, left_out: Counter[str], unwanted_vectors: Container[str]
) -> Iterator[Measurements]:
    """Each object also has its `_file`."""
    for piece in xml_pieces(files, timezone):
        if piece.groups:
            yield _Tags(piece).measurements(left_out, unwanted_vectors)


class _Tags:
    """The tags of one piece in document order, with the text after each."""

    def __init__(self, piece: XmlPiece) -> None:
        self._piece = piece
        text = b"".join(part.replace(b"</r>", b"") for part in piece.texts)
        table = pl.read_csv(
            text[1:],
            has_header=False,
            eol_char="<",
            separator=">",
            quote_char=None,
            schema={"tag": pl.String, "text": pl.String},
        ).rechunk()
        self._texts = table["text"]
        # Most tags are spelt alike, so each spelling is examined once.
        spellings, self._spelling_of = factorised(table["tag"])
        parts = spellings.str.extract_groups(_TAG).struct.unnest()
        self._p_of_spelling = parts["p"].cast(pl.Int32, strict=False).fill_null(0).to_numpy().astype(np.int64)
        kinds = parts["name"].cast(pl.Enum(_NAMES), strict=False).to_physical().fill_null(len(_NAMES))
        self._kinds = kinds.to_numpy().take(self._spelling_of)
        self._results, self._groups, self._objects = map(self._named, ("r", "measInfo", "measValue"))

    def measurements(self, left_out: Counter[str], unwanted_vectors: Container[str]) -> Measurements:
        objects = self._object_table()
        group_of_object = _owner(self._objects, self._groups)
        names, name_codes, name_keys = self._counter_names()
        listed_object, listed_p, listed = self._listed_results(name_keys, group_of_object)
        object_of = np.concatenate([self._object_around(self._results), listed_object])
        keys = group_of_object[object_of] * _MAX_P + np.concatenate([self._p(self._results), listed_p])
        place = np.searchsorted(name_keys, keys)
        unknown = np.append(name_keys, -1)[place] != keys
        if unknown.any():
            raise self._invalid(object_of[unknown.argmax()], "a result has a p that no measType has")
        name_of = name_codes.take(place).astype(np.int32)
        texts = pl.concat([self._texts.gather(self._results), listed], rechunk=True)
        try:
            spelt = [unescape(name) for name in names]
            return from_texts(
                objects, spelt, object_of.astype(np.int32), name_of, texts, left_out, unwanted_vectors
            )
        except ValueError as error:
            longest = texts.str.count_matches(",", literal=True).arg_max() or 0
            raise self._invalid(object_of[longest], str(error)) from None

    def _object_table(self) -> pl.DataFrame:
        piece = self._piece
        if len(self._objects) != len(piece.object_names):
            raise self._invalid(0, "a measValue from here on stands outside any measInfo")
        if None in piece.object_names:
            raise self._invalid(piece.object_names.index(None), "measValue has no measObjLdn")
        schema = {
            "_file": pl.String,
            **{name: OBJECT_COLUMNS[name] for name in _PER_GROUP},
            "objects": pl.Int64,
        }
        groups = pl.DataFrame(piece.groups, schema=schema, orient="row")
        flags = self._named("suspect")
        raised = self._texts.gather(flags).str.strip_chars().str.to_lowercase().is_in(["true", "1"])
        suspect = np.zeros(len(self._objects), bool)
        suspect[self._object_around(flags)[raised.fill_null(False).to_numpy()]] = True
        return groups[np.repeat(np.arange(groups.height), groups["objects"].to_numpy())].with_columns(
            object=pl.Series(piece.object_names, dtype=pl.String),
            _line=pl.Series(piece.object_lines, dtype=pl.Int64),
            suspect=pl.Series(suspect),
        )[[*OBJECT_COLUMNS, "_file", "suspect"]]

    def _counter_names(self) -> tuple[pl.Series, Ints, Ints]:
        """The distinct names; for each mention, its name and a key of its `measInfo` and p, in key order."""
        single, lists = self._named("measType"), self._named("measTypes")
        listed, lengths = self._words(lists)
        names = pl.concat([self._texts.gather(single).fill_null(""), listed])
        groups = np.concatenate(
            [_owner(single, self._groups), np.repeat(_owner(lists, self._groups), lengths)]
        )
        keys = groups * _MAX_P + np.concatenate([self._p(single), places_within(lengths) + 1])
        order = np.argsort(keys, kind="stable")
        distinct, codes = factorised(names)
        return distinct.str.strip_chars(), codes[order], keys[order]

    def _listed_results(self, name_keys: Ints, group_of_object: Ints) -> tuple[Ints, Ints, pl.Series]:
        lists = self._named("measResults")
        texts, lengths = self._words(lists)
        owners = self._object_around(lists)
        expected = np.bincount(name_keys.clip(0) // _MAX_P, minlength=len(self._groups))[
            group_of_object[owners]
        ]
        # An empty list is how some nodes say that they measured nothing.
        if (wrong := np.flatnonzero((lengths != expected) & (lengths > 0))).size:
            at = wrong[0]
            raise self._invalid(owners[at], f"{lengths[at]} measResults for {expected[at]} measTypes")
        return np.repeat(owners, lengths), places_within(lengths) + 1, texts

    def _words(self, places: Ints) -> tuple[pl.Series, Ints]:
        texts = self._texts.gather(places).fill_null("").str.strip_chars()
        if texts.str.contains_any(["  ", "\n", "\t"]).any():
            texts = texts.str.replace_all(r"\s+", " ")
        words = texts.filter(texts != "").str.split(" ").explode()
        lengths = texts.str.count_matches(" ", literal=True) + (texts != "")
        return words, lengths.to_numpy().astype(np.int64)

    def _object_around(self, places: Ints) -> Ints:
        owners, ends = _owner(places, self._objects), self._named("/measValue")
        # An object without an end tag is empty, and so ends where it starts.
        end_of_object = np.zeros(len(self._objects) + 1, np.int64)
        end_of_object[_owner(ends, self._objects)] = ends
        if (outside := places > end_of_object[owners]).any():
            raise self._invalid(max(owners[outside.argmax()], 0), "a result stands outside any measValue")
        return owners

    def _named(self, name: str) -> Ints:
        return np.flatnonzero(self._kinds == _NAMES.index(name))

    def _p(self, places: Ints) -> Ints:
        """Gives the attribute p of these tags. Where it is missing that is 0, which no counter has."""
        return self._p_of_spelling.take(self._spelling_of.take(places))

    def _invalid(self, object_number: int, cause: str) -> InputError:
        piece = self._piece
        group = np.searchsorted(np.cumsum([group[-1] for group in piece.groups]), object_number, "right")
        return InputError(f"{piece.groups[group][0]}, line {piece.object_lines[object_number]}: {cause}")


def _owner(places: Ints, starts: Ints) -> Ints:
    """For each place, the last start before it, or -1. Both are sorted."""
    counts = np.diff(np.searchsorted(places, starts), prepend=0, append=len(places))
    return np.repeat(np.arange(-1, len(starts)), counts)
