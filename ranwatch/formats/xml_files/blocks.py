"""An XML file as blocks of UTF-8 text in which "<" and ">" occur only around tags.

lxml checks that the file is well-formed, but builds no tree, which would cost twice as much as the check.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from lxml import etree

from ranwatch.core.arrays import Ints
from ranwatch.core.errors import InputError
from ranwatch.formats.tables.files import MAX_LINE_BYTES, InputFile
from ranwatch.formats.xml_files.parsing import SAFE_PARSING, declaration_first, syntax_explained

_BLOCK_BYTES = 1_000_000
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml\s[^>]*encoding\s*=\s*["']([\w.-]+)""")
_LATIN_ALIAS = re.compile("^ISO-Latin", re.IGNORECASE)
_LOST_LINE = b"\x01"
"""Stands for a line's end in a comment until it is counted, as that may be amid a value. XML forbids it."""
_ALL_BUT_TAG_AND_LINE_MARKS = bytes(set(range(256)) - set(b"<\n" + _LOST_LINE))
_ASIDE_START = re.compile(rb"<[!?]")
_ASIDE = re.compile(
    rb"""<!--.*?--> | <\?.*?\?> | <!\[CDATA\[(?P<text>.*?)]]>
    | <![A-Z] (?: "[^"]*" | '[^']*' | [^"'\[>] )*+ [\[>]  # DOCTYPE, or a declaration in it
    """,
    re.DOTALL | re.VERBOSE,
)
_TAG_WITH_SECOND_END = re.compile(rb"""(?=<[^<>]*+>[^<>]*+>)(<(?:"[^"<]*"|'[^'<]*'|[^"'<>])*+)>([^<]*)""")


class Block(NamedTuple):
    """Some tags of a file, each with all the text up to the next."""

    file: InputFile
    text: bytes
    lines: Ints
    """The line of each tag."""
    is_last: bool


class _NoTree:
    """As the target of a parser, it asks for no element."""

    def close(self) -> None:
        pass


def blocks_of(file: InputFile) -> Iterator[Block]:
    """Most files are one block. A longer one may be found to be invalid after some blocks were given."""
    rest, line = b"", 1
    for data, is_last in _checked_utf8(file):
        text, unfinished_aside = _without_asides(rest + data)
        # The last tag waits for the end of its text. A "<" at the very end may yet begin a comment.
        end = len(text) if is_last else max(text.rfind(b"<", 0, -1), 0)
        text, rest = text[:end], text[end:] + unfinished_aside
        marks = np.frombuffer(text.translate(None, _ALL_BUT_TAG_AND_LINE_MARKS), np.uint8)
        starts = np.flatnonzero(marks == ord("<"))
        if len(starts):
            # A mark before a tag is a line's end, unless it is an earlier tag's start.
            lines = line + starts - np.arange(len(starts))
            text = text[text.find(b"<") :].replace(_LOST_LINE, b"")
            yield Block(file, _with_ends_escaped(text, len(starts)), lines, is_last)
        line += len(marks) - len(starts)
        check_held_size(file, line, len(rest))


def check_held_size(file: InputFile, line: int, size_bytes: int) -> None:
    if size_bytes > MAX_LINE_BYTES:
        limit = f"{MAX_LINE_BYTES // 10**6} MB"
        raise InputError(f"{file}, line {line}: an element is larger than the limit of {limit}")


def _checked_utf8(file: InputFile) -> Iterator[tuple[bytes, bool]]:
    """The file's content in parts, each with whether it is the last."""
    parser = etree.XMLParser(target=_NoTree(), **SAFE_PARSING)  # type: ignore[arg-type]
    decoder, is_first, is_last = _decoder_of(file), True, False
    with file.open_bytes() as stream:
        while not is_last:
            data, is_last = stream.read(_BLOCK_BYTES), not stream.peek(1)
            with syntax_explained(file, parser):
                parser.feed(declaration_first(data) if is_first else data)
                if is_last:
                    parser.close()
            yield decoder.decode(data, is_last).encode(errors="replace"), is_last
            is_first = False


def _decoder_of(file: InputFile) -> codecs.IncrementalDecoder:
    """JSON tells UTF-16 and UTF-32 by the same signs as XML."""
    declared = _DECLARED_ENCODING.match(file.first_bytes)
    name = declared[1].decode() if declared else json.detect_encoding(file.first_bytes)
    name = _LATIN_ALIAS.sub("latin", name).replace("latin-", "latin")
    try:
        "".encode(name)  # This refuses codecs such as zlib, which are not for text.
        return codecs.getincrementaldecoder(name)("replace")
    except LookupError:
        raise InputError(f"{file}, line 1: the encoding {name} is not read; save it as UTF-8") from None


def _without_asides(text: bytes) -> tuple[bytes, bytes]:
    """Leaves only the line ends of comments, instructions and the DOCTYPE, and turns CDATA into plain text.

    If the text ends inside one of these, that is given second.
    """
    parts, done = [], 0
    # Looking for these two characters is fifty times as fast as the search that they spare.
    last_mark = max(text.rfind(b"!"), text.rfind(b"?"))
    while start := _ASIDE_START.search(text, done, last_mark + 1):
        parts.append(text[done : start.start()])
        if not (aside := _ASIDE.match(text, start.start())):
            return b"".join(parts), text[start.start() :]
        content = aside["text"] or _LOST_LINE * aside[0].count(b"\n")
        parts.append(content.replace(b"&", b"&amp;").replace(b"<", b"&lt;"))
        done = aside.end()
    return b"".join([*parts, text[done:]]), b""


def _with_ends_escaped(text: bytes, tag_count: int) -> bytes:
    """Escapes each ">" that does not end a tag. XML allows it in texts and attributes."""
    if np.count_nonzero(np.frombuffer(text, np.uint8) == ord(">")) == tag_count:
        return text
    return _TAG_WITH_SECOND_END.sub(
        lambda found: b">".join(part.replace(b">", b"&gt;") for part in found.groups()), text
    )
