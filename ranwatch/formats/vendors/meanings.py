"""Recognising a column by what its name says: its direction, quantity and unit. See `meanings.toml`."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import msgspec

_MAX_NAME_CHARACTERS = 120
_MAX_WORD_CHARACTERS = 20
_TOKEN = re.compile(r"[A-Za-z0-9]+|[^\W\x00-\x7f]+")
_CAMEL_PART = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|\d+")
_PER_SECOND = re.compile(r"(?i)(?<![a-z])([kmg]?)(?:bit|b)s?/s(?:ec)?(?![a-z])")
_COUNTER_ID = re.compile(r"(?i)\(?\b(m\d+c\d+|(lte|nr)_\d+[a-z]|c?\d{7,})\b\)?|^[a-z]+\d+[a-z]?:")
_RAW_COUNTER = re.compile(r"(^|[._ ])pm[A-Z]|^(?i:pm)|^(L|N|VS|MR)\.|\[\d+\]$| #\d$")
"""A vendor's raw counter is never guessed from its words, which often mislead."""
_UNIT_CONCEPTS = {"bytes", "bitrate", "percent", "length"}


class _Vocabulary(msgspec.Struct, forbid_unknown_fields=True):
    neutral: frozenset[str]
    scopes: frozenset[str]
    words: dict[str, list[str]]
    rules: dict[str, dict[str, list[str]]]


@dataclass(frozen=True)
class Meaning:
    """What one column's name says about one field."""

    column: str
    field: str
    rank: tuple[int, int, int]
    """Lower is better: the number of unknown words, the rule's place, and how narrow the scope is."""
    unit: str | None
    scope: frozenset[str]

    @property
    def is_sure(self) -> bool:
        """Whether every word of the name is known."""
        return not self.rank[0]


def meanings(stream: str, columns: Iterable[str]) -> dict[str, list[Meaning]]:
    """For each field, the columns that may hold it, best first.

    >>> found = meanings("kpis", ["Max RRC users", "Ave RRC Connected Ue", "下行流量(GB)"])
    >>> found["users"][0].column, len(found["users"]), found["dl_volume"][0].unit
    ('Ave RRC Connected Ue', 1, 'gb')
    """
    found: dict[str, list[Meaning]] = {}
    for meaning in sorted((one for name in columns for one in _meanings(stream, name)), key=lambda m: m.rank):
        found.setdefault(meaning.field, []).append(meaning)
    return found


@lru_cache(maxsize=20_000)
def _meanings(stream: str, column: str) -> tuple[Meaning, ...]:
    if len(column) > _MAX_NAME_CHARACTERS or _RAW_COUNTER.search(column):
        return ()
    vocabulary, concepts_of = _vocabulary(), _concepts()
    words = list(_words(column))
    concepts = {concept for word in words for concept in concepts_of.get(word, ())}
    unknown = [word for word in words if word not in concepts_of]
    numbers = [word for word in unknown if word.isdecimal()]
    unit = next((word for word in words if _UNIT_CONCEPTS.intersection(concepts_of.get(word, ()))), None)
    scope = frozenset(concepts & vocabulary.scopes)
    found = []
    for field, rules in vocabulary.rules.get(stream, {}).items():
        is_numbered = "#" in field and bool(numbers)
        doubts = len(unknown) - is_numbered
        # One unknown word is often the operator's own tag, but only if the rest says enough.
        if doubts > (len(concepts - vocabulary.neutral) > 1):
            continue
        place = next((at for at, rule in enumerate(rules) if _fits(rule, concepts)), None)
        if place is not None:
            name = field.replace("#", str(int(numbers[-1])) if numbers else "1")
            written = "%" if "percent" in concepts else unit
            found.append(Meaning(column, name, (doubts, place, len(scope)), written, scope))
    return tuple(found)


def _fits(rule: str, concepts: set[str]) -> bool:
    needed, allowed = _parsed_rule(rule)
    return needed <= concepts <= allowed


@cache
def _parsed_rule(rule: str) -> tuple[frozenset[str], frozenset[str]]:
    terms = rule.split()
    forbidden = {term[1:] for term in terms if term.startswith("!")}
    allowed = _vocabulary().neutral.union(term.strip("?!") for term in terms) - forbidden
    return frozenset(term for term in terms if term.isalnum()), allowed


def _words(column: str) -> Iterator[str]:
    """The words in lower case. Those that the vocabulary writes as one, such as E-RAB, are joined."""
    text = _COUNTER_ID.sub(" ", _PER_SECOND.sub(r"\1bps", unicodedata.normalize("NFKC", column)))
    tokens = _TOKEN.findall(re.sub("[<>≤≥]", " threshold ", text.replace("%", " pct ")))
    at = 0
    while at < len(tokens):
        count = next((n for n in (3, 2) if "".join(tokens[at : at + n]).lower() in _concepts()), 1)
        yield from _split("".join(tokens[at : at + count]))
        at += count


def _split(token: str) -> list[str]:
    if words := _known_words(token.lower(), shortest=2 if token.isascii() else 1):
        return list(words)
    if token.isascii():
        parts = (part.lower() for part in _CAMEL_PART.findall(token))
        return [word for part in parts for word in _known_words(part, 2) or [part]]
    return [word for word in _chinese_words().split(token) if word]


@lru_cache(maxsize=20_000)
def _known_words(text: str, shortest: int) -> tuple[str, ...]:
    """The fewest known words that spell the text, or none."""
    if text in _concepts():
        return (text,)
    lengths = range(min(len(text) - shortest, _MAX_WORD_CHARACTERS), shortest - 1, -1)
    starts = (text[:length] for length in lengths if text[:length] in _concepts())
    ways = [(start, *rest) for start in starts if (rest := _known_words(text[len(start) :], shortest))]
    return min(ways, key=len, default=())


@cache
def _chinese_words() -> re.Pattern[str]:
    words = sorted((word for word in _concepts() if not word.isascii()), key=len, reverse=True)
    return re.compile(f"({'|'.join(words)})")


@cache
def _concepts() -> dict[str, list[str]]:
    return {word: concepts.split() for concepts, words in _vocabulary().words.items() for word in words}


@cache
def _vocabulary() -> _Vocabulary:
    return msgspec.toml.decode(Path(__file__).with_name("meanings.toml").read_bytes(), type=_Vocabulary)
