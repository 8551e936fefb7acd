"""3GPP performance files as a stream of pieces, each of which can be read alone.

lxml parses a part of a file. The tree so far is written out again, in lxml's one spelling, and whatever is
finished is dropped from it. The node, period and counter names of an unfinished `measInfo` stay, and so come
again with its next values. Many small files share one piece.
"""

import re
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from io import BufferedReader
from typing import cast

from lxml import etree

from ranwatch.formats.tables.files import MAX_LINE_BYTES, InputFile
from ranwatch.formats.xml_files.parsing import (
    SAFE_PARSING,
    Element,
    duration_s,
    invalid,
    local_name,
    syntax_explained,
    time_ms,
)

ROOTS = ("measCollecFile", "measDataFile", "MeasDataFile")
_FEED_BYTES = 1_000_000
_PIECE_BYTES = 4_000_000


@dataclass
class XmlPiece:
    """Some megabytes of XML in lxml's spelling, and what its attributes say."""

    texts: list[bytes] = field(default_factory=list)
    size: int = 0
    groups: list[tuple[str, str, str, int, float, int]] = field(default_factory=list)
    """For each `measInfo` with values: its file, prefix and node, its period, and how many objects it has."""
    object_names: list[str | None] = field(default_factory=list)
    object_lines: list[int | None] = field(default_factory=list)


def xml_pieces(files: Iterable[InputFile], timezone: str) -> Iterator[XmlPiece]:
    """The files' roots must be among `ROOTS`."""
    piece, small_file_parser = XmlPiece(), etree.XMLParser(**SAFE_PARSING)
    for file in files:
        cutter = _Cutter(file, timezone, piece)
        with syntax_explained(file):
            for _ in cutter.cuts(small_file_parser):
                if piece.size > _PIECE_BYTES:
                    yield piece
                    piece = cutter.piece = XmlPiece()
    yield piece


class _Cutter:
    """Moves the finished objects of one file to `piece`."""

    def __init__(self, file: InputFile, timezone: str, piece: XmlPiece) -> None:
        self.piece = piece
        self._file = file
        self._timezone = timezone
        self._prefix = self._sender = ""

    def cuts(self, small_file_parser: etree.XMLParser) -> Iterator[None]:
        """Pauses after each addition to the piece. A parser that is used again knows the names already."""
        with self._file.open_bytes() as stream:
            first = stream.read(_FEED_BYTES).lstrip()
            if stream.peek(1):
                root = yield from self._cut_while_parsing(first, stream)
            else:
                root = etree.fromstring(first, small_file_parser)
        self._cut(root, finished=True)
        yield

    def _cut_while_parsing(self, first: bytes, stream: BufferedReader) -> Generator[None, None, Element]:
        # Only an event gives the root of an unfinished file, but events make parsing 70% dearer.
        parser = etree.XMLPullParser(events=["start"], tag=[f"{{*}}{root}" for root in ROOTS], **SAFE_PARSING)
        root, kept_bytes = None, 0
        parser.feed(first)
        while stream.peek(1):
            for _, element in parser.read_events():
                root = cast(Element, element) if root is None else root
            if root is not None:
                self._cut(root, finished=False)
                kept_bytes = self._kept_bytes(root)
                yield
            parser.feed(stream.read(_FEED_BYTES + min(4 * kept_bytes, MAX_LINE_BYTES - kept_bytes)))
        return parser.close()

    def _cut(self, root: Element, finished: bool) -> None:
        text = etree.tostring(root, encoding="unicode").encode()
        if root.prefix:
            text = re.sub(rb"<(/?)[\w.-]+:", rb"<\1", text)
        growing = [] if finished else _last_descendants(root)
        taken = 0
        for child in list(root):
            if local_name(child) == "measData":
                taken += self._take_node(child, growing)
            elif local_name(child) == "fileHeader":
                self._prefix = child.get("dnPrefix", "")
                for sender in child.iterchildren("{*}fileSender"):
                    self._sender = sender.get("localDn") or sender.get("senderName") or ""
        if taken:
            is_inside_object = len(growing) > 2 and local_name(growing[2]) == "measValue"
            self.piece.texts.append(text[: text.rfind(b"<measValue")] if is_inside_object else text)
            self.piece.size += len(text)

    def _kept_bytes(self, root: Element) -> int:
        del root[:-1]
        kept_bytes = len(etree.tostring(root))
        if kept_bytes > MAX_LINE_BYTES:
            raise invalid(
                self._file, root[-1], f"an element is larger than the limit of {MAX_LINE_BYTES // 10**6} MB"
            )
        return kept_bytes

    def _take_node(self, data: Element, growing: list[Element]) -> int:
        entity = next(data.iterchildren("{*}managedElement", "{*}measEntity"), None)
        taken = 0
        for info in list(data.iterchildren("{*}measInfo")):
            if entity is None:
                raise invalid(self._file, data, "measData has no managedElement or measEntity")
            taken += self._take_objects(
                info, entity.get("localDn") or entity.get("userLabel") or self._sender, growing
            )
            if growing and info not in growing:
                info.clear()
                data.remove(info)
        return taken

    def _take_objects(self, info: Element, node: str, growing: list[Element]) -> int:
        objects = list(info.iterchildren("{*}measValue"))
        if objects and objects[-1] in growing:
            objects.pop()
        if not (count := len(objects)):
            return 0
        period = next(info.iterchildren("{*}granPeriod"), None)
        if period is None:
            raise invalid(self._file, info, "measInfo has no granPeriod")
        try:
            length_s = duration_s(period.get("duration", ""))
            start_ms = time_ms(period.get("endTime", ""), self._timezone) - round(1000 * length_s)
        except ValueError as error:
            raise invalid(self._file, period, str(error)) from None
        self.piece.groups.append((str(self._file), self._prefix, node, start_ms, length_s, count))
        self.piece.object_names += [element.get("measObjLdn") for element in objects]
        self.piece.object_lines += [element.sourceline for element in objects]  # type: ignore[misc]
        if info in growing:
            first, last = info.index(objects[0]), info.index(objects[-1])
            # Without Python references to them, lxml frees the elements and does not move them.
            objects.clear()
            del info[first : last + 1]
        return count


def _last_descendants(root: Element) -> list[Element]:
    """Gives the last element at each depth. The parser may still be adding to them."""
    path = [root]
    while len(path) < 4 and (last := next(path[-1].iterchildren(reversed=True), None)) is not None:
        path.append(last)
    return path[1:]
