"""XML files as tables of their tags, so that a reader needs no Python step per element.

A CSV reader whose line end is "<" and whose separator is ">" gives each tag and the text that follows it.
An element is then known by its place: the number of its start tag in the table.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any
from xml.parsers import expat

import numpy as np
import polars as pl
from lxml import etree
from numpy.typing import NDArray

from ranwatch.core.arrays import Flags, Ints
from ranwatch.core.errors import InputError
from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.vendors.measurements import factorised
from ranwatch.formats.xml_files.blocks import Block, blocks_of, check_held_size
from ranwatch.formats.xml_files.extensions import Outline, extension_tags

Attributes = dict[str, str]
_TABLE_BYTES = 4_000_000
_MAX_DEPTH = 256
_NAME = pl.col("tag").str.extract(r"^/?[^\s/]*", 0).str.replace(r"^(/?)[^:]*:", "$1").alias("name")
"""Without its namespace prefix. An end tag's name begins with "/"."""
_PREFIX = pl.col("tag").str.extract(r"^/?([^\s/:]*):").fill_null("").alias("prefix")
_IS_END = pl.col("tag").str.starts_with("/").alias("is_end")
_IS_EMPTY = pl.col("tag").str.ends_with("/").alias("is_empty")


def tag_tables(
    files: Iterable[InputFile], nested: Sequence[str], standard: Collection[str]
) -> Iterator["Tags"]:
    """Many small files share a table, and a large file takes many.

    `nested` names the elements that repeat, from the outside in. Each of them is left out of the tables after
    the one that it ends in. All else in a file comes again, so a table has the context of its elements.
    An innermost element comes once, and whole.

    `standard` names all the format's elements. Any other is a vendor's own, and is hidden with its content.
    """
    blocks: list[Block] = []
    size_bytes = 0
    for block in (block for file in files for block in blocks_of(file)):
        blocks.append(block)
        size_bytes += len(block.text)
        if size_bytes > _TABLE_BYTES or not block.is_last:
            tags = Tags(blocks, standard)
            blocks, size_bytes = [] if block.is_last else [tags.hand_on(nested)], 0
            yield tags
    if blocks:
        yield Tags(blocks, standard)


class Tags:
    """The tags of some blocks, in document order. Each file's tags begin with its root."""

    def __init__(self, blocks: Sequence[Block], standard: Collection[str]) -> None:
        self._text = b"".join(block.text for block in blocks)
        self.lines = np.concatenate([block.lines for block in blocks])
        firsts = [n for n, block in enumerate(blocks) if n == 0 or blocks[n - 1].is_last]
        self.files = [blocks[n].file for n in firsts]
        self.roots = np.cumsum([0, *(len(block.lines) for block in blocks)])[firsts]
        # lxml may find a fault only some blocks later, so the text may be anything.
        tags, self._texts = pl.read_csv(
            self._text[1:],
            has_header=False,
            eol_char="<",
            separator=">",
            quote_char=None,
            schema={"tag": pl.String, "text": pl.String},
            truncate_ragged_lines=True,
        ).rechunk()
        # Most tags are spelt alike, so each spelling is examined once.
        spellings, self._spelling_of = factorised(tags.fill_null("") if tags.has_nulls() else tags)
        examined = spellings.to_frame("tag").with_columns(_NAME, _PREFIX, _IS_END, _IS_EMPTY)
        self._spellings, self._is_empty = spellings.to_numpy(), examined["is_empty"].to_numpy()
        distinct, self._name_of_spelling = factorised(examined["name"])
        self._name_codes = {name: code for code, name in enumerate(distinct)}
        code_type = np.min_scalar_type(len(distinct))
        self._name_of = self._name_of_spelling.astype(code_type).take(self._spelling_of)
        depths = self._checked_depths(examined["is_end"].to_numpy())
        may_declare = (spellings.str.contains("xmlns", literal=True) & ~examined["is_end"]).to_numpy()
        declaring = np.flatnonzero(may_declare.take(self._spelling_of))
        outline = Outline(examined, self._spelling_of, depths, self.roots)
        self._hidden = extension_tags(outline, standard, declaring, list(self.read(declaring, dict, object)))
        self._name_of[self._hidden] = len(distinct)

    def named(self, name: str) -> Ints:
        """The places of the elements with this name, other than a vendor's own."""
        if name not in self._name_codes:
            return np.zeros(0, np.int64)
        return np.flatnonzero(self._name_of == self._name_codes[name])

    def hidden(self, name: str) -> Ints:
        """The places of the elements with this name that are a vendor's own, or lie inside one."""
        names = self._name_of_spelling[self._spelling_of[self._hidden]]
        return self._hidden[names == self._name_codes.get(name, -1)]

    def owners(self, places: Ints, name: str) -> Ints:
        """For each of the sorted places, which of the elements with this name it lies in, or -1."""
        starts, ends = self._spans(name)
        owners = last_before(places, starts)
        return np.where(places < np.append(ends, 0).take(owners), owners, -1)

    def texts(self, places: Ints) -> pl.Series:
        """What each element holds before its first child. It may be null."""
        texts = self._texts.gather(places) if len(places) else self._texts.clear()
        if (is_empty := self._is_empty.take(self._spelling_of.take(places))).any():
            texts = texts.set(pl.Series(is_empty), None)
        if len(places) and b"&" in self._text:
            escaped = texts.filter(texts.str.contains("&", literal=True)).unique()
            texts = texts.replace({text: _unescaped(text) for text in escaped})
        return texts

    def read(self, places: Ints, value_of: Callable[[Attributes], object], dtype: type) -> NDArray[Any]:
        """A value from each element's attributes. If `value_of` raises ValueError, the file is refused."""
        spelling_of = self._spelling_of.take(places)
        is_used = np.bincount(spelling_of) > 0
        used = np.flatnonzero(is_used)
        tags = "".join([f"<{tag.removesuffix('/')}/>" for tag in self._spellings[used]])
        values: list[object] = []
        # Unlike lxml, expat reads a tag whose namespaces were declared elsewhere.
        parser = expat.ParserCreate()
        parser.Parse("<tags>")
        parser.StartElementHandler = lambda _, attributes: values.append(value_of(attributes))
        try:
            parser.Parse(tags + "</tags>", True)
        except (ValueError, expat.ExpatError) as error:
            is_syntax = isinstance(error, expat.ExpatError)
            cause = "not valid XML: a tag is malformed" if is_syntax else str(error)
            failed = used[min(len(values), len(used) - 1)]
            raise self.invalid(places[(spelling_of == failed).argmax()], cause) from None
        by_spelling: NDArray[Any] = np.empty(len(is_used), dtype)
        by_spelling[used] = values
        return by_spelling.take(spelling_of)

    def invalid(self, place: int, cause: str) -> InputError:
        file = self.files[np.searchsorted(self.roots, place, "right") - 1]
        return InputError(f"{file}, line {self.lines[place]}: {cause}")

    def hand_on(self, nested: Sequence[str]) -> Block:
        """What the next table needs of the last file. An unfinished innermost element moves there."""
        count = len(self._name_of)
        is_kept = np.arange(count) >= self.roots[-1]
        for name in nested:
            starts, ends = self._spans(name)
            owners = last_before(np.arange(count), starts)
            is_kept &= np.arange(count) > np.append(np.where(ends < count, ends, -1), -1).take(owners)
        if len(starts) and ends[-1] == count:
            self._name_of = self._name_of[: starts[-1]]
        bounds = np.flatnonzero(np.diff(is_kept, prepend=False, append=False))
        offsets = np.flatnonzero(np.frombuffer(self._text + b"<", np.uint8) == ord("<"))
        text = b"".join(self._text[start:end] for start, end in offsets[bounds].reshape(-1, 2))
        lines = self.lines[np.flatnonzero(is_kept)]
        check_held_size(self.files[-1], lines[-1], len(text))
        return Block(self.files[-1], text, lines, False)

    def _spans(self, name: str) -> tuple[Ints, Ints]:
        """The places of each element's start tag and end tag. An unfinished one ends after the table."""
        starts, end_tags = self.named(name), self.named(f"/{name}")
        ends = np.append(end_tags, len(self._name_of))[np.searchsorted(end_tags, starts)]
        return starts, np.where(self._is_empty[self._spelling_of[starts]], starts, ends)

    def _checked_depths(self, is_end: Flags) -> Ints:
        """lxml limits the depth only while it builds a tree. Its memory grows with the depth all the same."""
        steps = np.where(is_end, -1, ~self._is_empty).astype(np.int32)
        depths = steps.take(self._spelling_of).cumsum(dtype=np.int32)
        if depths.max() > _MAX_DEPTH:
            cause = f"not valid XML: its depth is over the limit of {_MAX_DEPTH} levels"
            raise self.invalid(int((depths > _MAX_DEPTH).argmax()), cause)
        return depths


def _unescaped(text: str) -> str:
    """HTML's rules differ for some characters. A faulty text is left to the check of the whole file."""
    return etree.fromstring(f"<text>{text}</text>", etree.XMLParser(recover=True)).text or ""


def last_before(places: Ints, starts: Ints) -> Ints:
    """For each place, the last start that is not after it, or -1. Both are sorted.

    >>> last_before(np.array([1, 2, 3, 9]), np.array([2, 5, 7])).tolist()
    [-1, 0, 0, 2]
    """
    counts = np.diff(np.searchsorted(places, starts), prepend=0, append=len(places))
    return np.repeat(np.arange(-1, len(starts)), counts)
