"""What earlier files said about each cell, so that a cell has one id and an id has one cell.

A trace and a watched folder each keep this in a file. So files give the same ids together as one by one.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import msgspec

from ranwatch.core.errors import InputError
from ranwatch.formats.vendors.objects import MeasuredCell, cell_id_of_eci

CELL_IDS_NAME = "cell-ids.json"
_NUMBER = re.compile(r"[0-9]+(-NR)?(-[0-9]+)?")
_ECI = re.compile(r"[1-9][0-9]{4,8}")


class _Claim(msgspec.Struct, array_like=True, gc=False):
    """One node's use of a cell name, and the id that it got for it."""

    cell_id: str
    node_path: tuple[str, ...]
    technology: str
    part: str
    first_ms: int
    last_ms: int

    def is_by(self, measured: MeasuredCell) -> bool:
        """Whether it is the same node. Its files may spell out more or less of its name."""
        own, other = set(self.node_path), set(measured.node_path)
        return (own <= other or other <= own) and not self.differs_in_technology(measured.technology)

    def differs_in_technology(self, technology: str) -> bool:
        return bool(self.technology and technology) and self.technology != technology


class _Stored(msgspec.Struct):
    format_version: int = 1
    aliases: dict[str, list[str]] = {}
    """Each known cell's id, and the other names and numbers that tables gave beside it."""
    claims: dict[str, list[_Claim]] = {}
    """By the cell name that counter files give, in order of first use."""
    listed: set[str] = set()
    """The cells that the inventory has held."""


class CellIds:
    """Gives each cell of each new file the id that it had in the earlier ones."""

    def __init__(self, stored: _Stored | None = None) -> None:
        self.has_news = False
        """Whether there is more to save than the times at which cells last reported."""
        self._stored = stored or _Stored()
        self._owners: dict[str, str | None] = {}
        """By `_key` of an id or alias: its cell, or None if several have it."""
        for cell, aliases in self._stored.aliases.items():
            self._index(cell, [cell, *aliases])

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / CELL_IDS_NAME
        try:
            return cls(msgspec.json.decode(path.read_bytes(), type=_Stored) if path.exists() else None)
        except msgspec.MsgspecError as error:
            raise InputError(f"{path}: {error}; remove it to start afresh") from None

    def write(self, folder: Path) -> None:
        draft = folder / f".{CELL_IDS_NAME}"
        draft.write_bytes(msgspec.json.encode(self._stored))
        draft.replace(folder / CELL_IDS_NAME)
        self.has_news = False

    def include(self, ids: Iterable[str]) -> None:
        """Notes ids that are in use and must not change."""
        for cell in ids:
            if cell not in self._stored.aliases:
                self._remember(cell, [])

    def note_inventory(self, ids: Iterable[str]) -> None:
        """Notes the ids that the inventory now holds."""
        if new := set(ids) - self._stored.listed:
            self._stored.listed |= new
            self.include(sorted(new))
            self.has_news = True

    def was_listed(self, cell: str) -> bool:
        return cell in self._stored.listed

    def agreed(self, own: str, others: Sequence[str] = (), learn: bool = True) -> str:
        """The id for a cell that a file calls `own`, and in other columns `others`."""
        cell = own
        if own not in self._stored.aliases:
            owners = ((key, self._owners.get(key)) for key in map(_key, [own, *others]))
            # That two cells each have the same other name does not make them one.
            known = (one for key, one in owners if one and key in (_key(own), _key(one)))
            cell = next((one for one in known if self._is_compatible(one, [own, *others])), own)
        elif not others:
            return own
        if learn:
            self._remember(cell, [own, *others])
        return cell

    def claimed(self, measured: MeasuredCell, first_ms: int, last_ms: int) -> str:
        """The name of a node's cell, made longer if another cell has it.

        Two nodes that report a name for the same time have two cells. If one takes over from the other, the
        cell has moved. The two units of one gNB report different parts of one cell.
        """
        name = measured.cell
        claims = self._stored.claims.setdefault(name, [])
        of_node = [claim for claim in claims if claim.is_by(measured)]
        own = next((claim for claim in of_node if claim.part == measured.part), None)
        if own is None:
            cell = of_node[0].cell_id if of_node else name
            own = _Claim(cell, measured.node_path, measured.technology, measured.part, first_ms, last_ms)
            claims.append(own)
            self.has_news = True
        own.first_ms, own.last_ms = min(own.first_ms, first_ms), max(own.last_ms, last_ms)
        for earlier in claims[: claims.index(own)]:
            if earlier.cell_id != own.cell_id:
                continue
            if earlier.differs_in_technology(own.technology):
                own.cell_id, self.has_news = f"{own.cell_id}-{own.technology}", True
            elif (
                earlier.part == own.part
                and earlier.first_ms <= own.last_ms
                and own.first_ms <= earlier.last_ms
            ):
                node = dict.fromkeys(value for value in own.node_path if value not in earlier.node_path)
                own.cell_id, self.has_news = "-".join([*node, own.cell_id]), True
        return own.cell_id

    def as_target(self, measured: MeasuredCell, target: str) -> str:
        """A relation's target, which is first looked for among the cells of the same node."""
        claims = self._stored.claims.get(target, [])
        return self.agreed(next((claim.cell_id for claim in claims if claim.is_by(measured)), target))

    def _is_compatible(self, cell: str, given: Sequence[str]) -> bool:
        """Whether `given` may name `cell`. It cannot if their numbers differ, or their names do."""
        known = {_key(alias) for alias in (cell, *self._stored.aliases[cell])}
        for is_number in (True, False):
            old, new = (
                {key for key in keys if bool(_NUMBER.fullmatch(key)) == is_number}
                for keys in (known, map(_key, given))
            )
            if old and new and not old & new:
                return False
        return True

    def _remember(self, cell: str, given: Sequence[str]) -> None:
        is_new = cell not in self._stored.aliases
        aliases = self._stored.aliases.setdefault(cell, [])
        added = [one for one in dict.fromkeys(given) if one != cell and one not in aliases]
        if is_new or added:
            aliases += added
            self._index(cell, [cell, *added])
            self.has_news = True

    def _index(self, cell: str, names: Iterable[str]) -> None:
        for key in map(_key, names):
            self._owners[key] = cell if self._owners.get(key, cell) == cell else None


def _key(name: str) -> str:
    return cell_id_of_eci(int(name)) if _ECI.fullmatch(name) else name
