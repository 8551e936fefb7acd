"""Where a field's values come from: the syntax of `--map` and of `names.toml`.

Cell Name                a column
const:2026-03-02         a constant
{Node}-{CellID}          texts joined
{Object:Cell Name}       the value of one key in "key=value, key=value"
{Object:2}               the second part of "a/b/c"
{Intra}+{Inter}-{Again}  a sum of the columns that are there; {Intra!} must be there
8*({A}+{B})/{Samples}    a ratio
{HO.OutAttTarget.*}      a total, or else the sum of its per-cause parts
Volume @kbit             any of these, in a unit
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.formats.vendors.meanings import Meaning
from ranwatch.formats.vendors.names import name_key
from ranwatch.formats.vendors.units import COUNTER_ID, split_unit, units_of

CONSTANT = "const:"
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_UNIT = re.compile(r"(.*?)\s*@([\w%/-]+)")
_TERM = re.compile(r"([-+]?)\s*\{([^{}]+)\}")
_SUM = re.compile(r"\{[^{}]+\}(?:\s*[-+]\s*\{[^{}]+\})*")
_SIDE = rf"(\{{[^{{}}]+\}}|\({_SUM.pattern}\))"
_RATIO = re.compile(rf"(?:(\d+)\s*\*\s*)?{_SIDE}\s*/\s*{_SIDE}")
_OBJECT_CLASS = re.compile(r"^\w*Cell[A-Za-z]*[._](?=pm[A-Z])")
"""As in EUtranCellFDD.pmPdcpVolDlDrb."""


@dataclass(frozen=True)
class Source:
    """How one field is computed from a table's columns."""

    value: pl.Expr
    columns: tuple[str, ...]
    description: str
    unit: str | None = None
    packed: bool = False
    """It takes a part of a text, so its columns must not be read as numbers."""
    is_column: bool = False
    unit_is_sure: bool = False
    """The user or the vendor's manual gives the unit. A header's "%" is not sure: see `kpis.with_units`."""
    scope: frozenset[str] = frozenset()
    """The words in its name that narrow it, such as "intra"."""

    def converted(self, field: str) -> pl.Expr:
        conversion = units_of(field).get(self.unit or "")
        return conversion(self.value) if conversion else self.value

    def __str__(self) -> str:
        return f"{self.description}, in {self.unit}" if self.unit else self.description


class ColumnFinder:
    """The columns of one table, looked up by loosely written names or by their counters' ids."""

    def __init__(
        self,
        names: Sequence[str],
        subheadings: Mapping[str, str] | None = None,
        counter_ids: Mapping[str, str] | None = None,
    ) -> None:
        """`subheadings` has the unit or counter id that stands below a name."""
        self.names = names
        self._exact = set(names)
        self._subheadings = {name: text.lower() for name, text in (subheadings or {}).items()}
        counters = {number.lower(): counter for number, counter in (counter_ids or {}).items()}
        self._by_key: dict[str, str] = {}
        for name in reversed(names):
            bare, suffix = split_unit(name)
            for number in filter(COUNTER_ID.fullmatch, (bare.lower(), suffix or "", self._below(name))):
                counter = counters.get(number) or counters.get(number.removeprefix("c")) or number
                self._by_key |= {name_key(number): name, name_key(counter): name}
            self._by_key[name_key(_OBJECT_CLASS.sub("", bare))] = name
        self._by_key |= {name_key(name): name for name in reversed(names)}

    def find(self, name: str) -> str | None:
        return name if name in self._exact else self._by_key.get(name_key(name) or "?")

    def unit_of(self, column: str, field: str) -> str | None:
        """The unit that the header gives, if the field can be in it."""
        return next(
            (unit for unit in (split_unit(column)[1], self._below(column)) if unit in units_of(field)), None
        )

    def source(self, field: str, text: str, numeric: bool, declared: bool = False) -> Source | None:
        """None if a column is absent. A header's unit wins over that in `text`, unless that is `declared`."""
        match = None if text in self._exact else _UNIT.fullmatch(text)
        body, unit = (match[1], match[2].lower()) if match else (text, None)
        source = self._without_unit(body, numeric)
        if source is None:
            return None
        if declared and unit and unit not in units_of(field):
            raise InputError(f"--map {field}={text}: its units are {', '.join(units_of(field)) or 'none'}")
        in_header = self.unit_of(source.columns[0], field) if source.columns else None
        if unit and (declared or not in_header):
            return replace(source, unit=unit, unit_is_sure=True)
        return replace(source, unit=in_header)

    def by_meaning(self, meaning: Meaning) -> Source:
        column, field = meaning.column, meaning.field
        unit = self.unit_of(column, field) or (meaning.unit if meaning.unit in units_of(field) else None)
        value = _typed(pl.col(column), numeric=True)
        return Source(value, (column,), repr(column), unit, is_column=True, scope=meaning.scope)

    def _below(self, column: str) -> str:
        return self._subheadings.get(column, "")

    def _without_unit(self, text: str, numeric: bool) -> Source | None:
        if text.startswith(CONSTANT):
            constant = pl.lit(text.removeprefix(CONSTANT))
            return Source(constant.cast(pl.Float64, strict=False) if numeric else constant, (), text)
        if text in self._exact or not _PLACEHOLDER.search(text):
            return self._term(text, numeric, whole=True)
        if numeric:
            return self._formula(text)
        pieces = _PLACEHOLDER.split(text)
        between, terms = pieces[::2], [self._term(piece, numeric) for piece in pieces[1::2]]
        found = [term for term in terms if term]
        if len(found) < len(terms):
            return None
        parts = [
            part
            for term, after in zip(found, between[1:], strict=True)
            for part in (term.value, pl.lit(after))
        ]
        return _combined(pl.concat_str(pl.lit(between[0]), *parts), found, text)

    def _formula(self, text: str) -> Source | None:
        if _SUM.fullmatch(text):
            return self._signed_sum(text)
        ratio = _RATIO.fullmatch(text)
        if not (ratio and (above := self._signed_sum(ratio[2])) and (below := self._signed_sum(ratio[3]))):
            return None
        value = pl.when(below.value != 0).then(float(ratio[1] or 1) * above.value / below.value)
        sides = (f"({side})" if len(side.columns) > 1 else str(side) for side in (above, below))
        return _combined(value, [above, below], (f"{ratio[1]} * " if ratio[1] else "") + " / ".join(sides))

    def _signed_sum(self, text: str) -> Source | None:
        terms = [(sign, name, self._term(name.removesuffix("!"), True)) for sign, name in _TERM.findall(text)]
        needed = [term for _, name, term in terms if name.endswith("!")]
        found = [(sign or "+", term) for sign, _, term in terms if term]
        added = [term.value for sign, term in found if sign == "+"]
        if not (added and all(needed)):
            return None
        value = _sum(added)
        for term in (term for sign, term in found if sign == "-"):
            value = (value - term.value.fill_null(0)).clip(lower_bound=0)
        if needed:
            value = pl.when(term.value.is_not_null() for term in needed if term).then(value)
        description = " ".join(f"{sign} {term}" for sign, term in found).removeprefix("+ ")
        return _combined(value, [term for _, term in found], description)

    def _term(self, text: str, numeric: bool, whole: bool = False) -> Source | None:
        if text.endswith(".*"):
            return self._total(text.removesuffix(".*"))
        if column := self.find(text):
            return Source(_typed(pl.col(column), numeric), (column,), repr(column), is_column=True)
        name, _, part = text.rpartition(":")
        if whole or not (column := self.find(name)):
            return None
        if part.isdecimal():
            pattern = rf"^(?:[^-_/,;|:]*[-_/,;|:]){{{min(max(int(part) - 1, 0), 99)}}}([^-_/,;|:]*)"
        else:
            pattern = rf"(?i)(?:^|[,;:/|，])\s*{pl.escape_regex(part)}\s*[=:]([^,;|，]*)"
        value = pl.col(column).cast(pl.String).str.extract(pattern).str.strip_chars()
        return Source(_typed(value, numeric), (column,), f"{{{text}}}", packed=True)

    def _total(self, counter: str) -> Source | None:
        """Gives the counter's total, or else the sum of its outermost parts, so that nothing counts twice."""
        totals = [name for name in (self.find(counter), self.find(f"{counter}.sum")) if name]
        starts = (f"{counter.lower()}.", f"{counter.lower()}[")
        below = [name for name in self.names if name.lower().startswith(starts) and " #" not in name]
        below = [name for name in below if name not in totals]
        parts = [name for name in below if not any(name.startswith(f"{other}.") for other in below)]
        if not totals and not parts:
            return None
        values = [_typed(pl.col(name), True) for name in totals]
        values += [_sum([_typed(pl.col(name), True) for name in parts])] if parts else []
        description = repr(totals[0]) if totals else f"the sum of {len(parts)} part(s) of {counter!r}"
        return Source(pl.coalesce(values), (*totals, *parts), description)


def column_names_in(text: str) -> list[str]:
    """
    >>> column_names_in("{a}+{b:key} @kbit"), column_names_in("c @W")
    (['a', 'b'], ['c'])
    """
    return [name.partition(":")[0].rstrip("!") for name in _PLACEHOLDER.findall(text)] or [
        text.partition(" @")[0]
    ]


def _typed(value: pl.Expr, numeric: bool) -> pl.Expr:
    return value.cast(pl.Float64, strict=False) if numeric else value


def _sum(values: Sequence[pl.Expr]) -> pl.Expr:
    """Missing, and not zero, where every term is missing."""
    return pl.when(pl.coalesce(values).is_not_null()).then(pl.sum_horizontal(values))


def _combined(value: pl.Expr, terms: Sequence[Source], description: str) -> Source:
    columns = tuple(dict.fromkeys(column for term in terms for column in term.columns))
    return Source(value, columns, description, packed=any(term.packed for term in terms))
