"""The order of day and month that tables have settled, for the days on which a table cannot show it."""

from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec

from ranwatch.core.errors import InputError

_NAME = "date-orders.json"
_LEAST_SHARED_COLUMNS = 0.8
"""An export that gains or loses a few columns is still the same export."""


class _Kind(msgspec.Struct):
    """Tables with much the same columns and one spelling of dates, and the orders that they have had."""

    columns: set[str]
    spelling: str
    orders: set[str]

    def includes(self, columns: Collection[str], spelling: str) -> bool:
        share = len(self.columns.intersection(columns)) / len(self.columns.union(columns))
        return spelling == self.spelling and share >= _LEAST_SHARED_COLUMNS


class DateOrders:
    """Kept in a trace, or in a watcher's state folder."""

    def __init__(self, folder: Path) -> None:
        self._path = path = folder / _NAME
        try:
            self._kinds = msgspec.json.decode(path.read_bytes(), type=list[_Kind]) if path.exists() else []
        except msgspec.MsgspecError as error:
            raise InputError(f"{path}: {error}; remove it to start afresh") from None
        self.has_news = False

    def of(self, columns: Collection[str], spelling: str) -> set[str]:
        """More than one order means that two sources look alike, which settles nothing."""
        return {order for kind in self._kinds if kind.includes(columns, spelling) for order in kind.orders}

    def note(self, columns: Collection[str], order_by_spelling: Mapping[str, str]) -> None:
        for spelling, order in order_by_spelling.items():
            same = (kind for kind in self._kinds if (kind.columns, kind.spelling) == (set(columns), spelling))
            if (kind := next(same, None)) is None:
                self._kinds.append(kind := _Kind(set(columns), spelling, set()))
            self.has_news |= order not in kind.orders
            kind.orders.add(order)

    def save(self) -> None:
        if self.has_news:
            draft = self._path.with_name(f".{_NAME}")
            draft.write_bytes(msgspec.json.encode(self._kinds, order="deterministic"))
            draft.replace(self._path)
            self.has_news = False
