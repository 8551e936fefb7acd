"""The cell, or the pair of cells, that a measured object's distinguished name stands for."""

import re
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from ranwatch.formats.vendors.names import Names, name_key

_KEY_EQUALS_VALUE = re.compile(r"([^,=:]+)=([^,]*)")
_KEY_DASH_VALUE = re.compile(r"(?:^|/)([A-Z_]+)-([^/]*)")
_LOCAL_ID = re.compile(r"(cell[-_ ]?)?\d{1,3}", re.IGNORECASE)
_CELL_CLASS = re.compile(r"(?!external).*cell(fdd|tdd)?(lte|cu|du|id|name)?")
"""Recognises a cell's key that `names.toml` does not list."""
_LABELLED_CELL = re.compile(r"/\w*cell:label=", re.IGNORECASE)
"""Huawei's GSM and UMTS cells."""
_NUMBERED_ANYWHERE = ("managedelement", "mecontext")
"""Most nodes of these kinds are number 1, so that number does not tell them apart."""

Pairs = list[tuple[str, str]]


class MeasuredCell(NamedTuple):
    """What a distinguished name says about a cell, or about a relation from that cell to `target`."""

    cell: str
    target: str | None
    technology: str
    """LTE, NR, or empty if the name does not tell."""
    part: str
    """The key that named the cell. It tells a gNB's central unit from its distributed unit."""
    node_path: tuple[str, ...]
    """The values in the node's whole distinguished name."""
    site: str | None
    is_central: bool


class ObjectNames:
    """Reads distinguished names by the keys in `names.toml`.

    >>> from ranwatch.formats.vendors.names import load_names
    >>> read = ObjectNames(load_names()).cell_of
    >>> read("", "Oulu", "EUtranCellFDD=OUL1A,EUtranFreqRelation=3,EUtranCellRelation=OUL2B")[:2]
    ('OUL1A', 'OUL2B')
    >>> read("SubNetwork=North,MeContext=Oulu", "", "ManagedElement=1,GNBDUFunction=1,NRCellDU=2")[:2]
    ('Oulu-NR-2', None)
    """

    def __init__(self, names: Names) -> None:
        self._keys = {role: [name_key(key) for key in keys] for role, keys in names.objects.items()}
        spelt_anyhow = (r"[\s_-]*".join(key) for key in self._keys["cell"])
        self._cell_key_or_no_key = "|".join(["(?i)^[^=]*$", *spelt_anyhow])
        self._first_key = lru_cache(maxsize=1000)(self._first_with_role)
        self.cell_of = lru_cache(maxsize=100_000)(self._cell_of)

    def may_be_cell(self, names: pl.Series) -> pl.Series:
        """A quick test that spares `cell_of` most of a node's ports, boards and links."""
        return names.str.contains(self._cell_key_or_no_key)

    def _cell_of(self, prefix: str, node: str, name: str) -> MeasuredCell | None:
        """`prefix` and `node` are the file's names for all that lies above `name`. None if it is no cell."""
        pairs = _pairs(name)
        if _LABELLED_CELL.search(name):
            pairs = [("cellname" if key == "label" else key, value) for key, value in pairs]
        values = {key: value for key, value in reversed(pairs) if value}
        keys = tuple(values)
        cell_key, target_key = self._first_key("cell", keys), self._first_key("target", keys)
        if pairs and not cell_key and _CELL_CLASS.fullmatch(pairs[-1][0]) and pairs[-1][1]:
            cell_key = pairs[-1][0]
        if pairs and not (cell_key and (target_key or self._ends_at_cell(name, pairs, cell_key))):
            return None
        above = [pair for pair in pairs if pair[0] in self._keys["node"] or pair[0] == "subnetwork"]
        path = tuple(value for _, value in [*_named(prefix), *_named(node), *above] if value)
        parent = self._node_name(prefix, node, above) or _before(pairs, cell_key, self._keys["network"])
        technology = self._technology((cell_key,)) or self._technology(tuple(set(keys) - {target_key}))
        cell = _qualified(parent, technology, values[cell_key] if pairs else name) or parent
        target = None
        if target_key == "eci" and values[target_key].isdecimal():
            target = cell_id_of_eci(int(values[target_key][:20]))
        elif target_key:
            target = _qualified(parent, self._technology((target_key,)), values[target_key])
        elif "/ncell:" in name.lower() and {"enodebid", "cellid"} <= values.keys():
            target = f"{values['enodebid']}-{values['cellid']}"
        is_central = cell_key in self._keys["central"]
        # A GSM or UMTS cell's node is its controller, not its site.
        site = parent if technology and not is_central else None
        return MeasuredCell(cell, target, technology, cell_key, path, site or None, is_central)

    def _ends_at_cell(self, name: str, pairs: Pairs, cell_key: str) -> bool:
        # After a colon Huawei lists the attributes of one object, and not a path.
        if ":" in name.partition("=")[0] or ", " in name:
            return True
        return next(key for key, _ in reversed(pairs) if key not in self._keys["network"]) == cell_key

    def _node_name(self, prefix: str, node: str, above: Pairs) -> str:
        """The innermost name that tells the node from others."""
        number = ""
        for pairs in (above, _named(node), _named(prefix)):
            values = dict(pairs)
            for key in (key for key in self._keys["node"] if values.get(key)):
                if not (key in _NUMBERED_ANYWHERE and _LOCAL_ID.fullmatch(values[key])):
                    return values[key]
                number = number or values[key]
            if (
                pairs is not above
                and pairs
                and node
                and not self._first_key("node", tuple(dict(_named(node))))
            ):
                return node
        networks = [value for key, value in [*_named(prefix), *_named(node), *above] if key == "subnetwork"]
        return "-".join(filter(None, [*networks[-1:], number])) or prefix

    def _technology(self, keys: tuple[str, ...]) -> str:
        return "LTE" if self._first_key("lte", keys) else "NR" if self._first_key("nr", keys) else ""

    def _first_with_role(self, role: str, given: tuple[str, ...]) -> str:
        return next((key for key in self._keys[role] if key in given), "")


def local_cell_id(node: str, technology: str, number: str) -> str:
    """The id of a cell that only its node numbers. A node's LTE and NR cells are numbered separately."""
    return f"{node}-NR-{number}" if technology == "NR" else f"{node}-{number}"


def cell_id_of_eci(identity: int) -> str:
    """An E-UTRAN cell identity is its eNodeB's id times 256, plus the cell's number.

    >>> cell_id_of_eci(1792257)
    '7001-1'
    """
    return "{}-{}".format(*divmod(identity, 256))


def _pairs(name: str) -> Pairs:
    found = _KEY_EQUALS_VALUE.findall(name) or ("/" in name and _KEY_DASH_VALUE.findall(name)) or []
    return [(name_key(key), value.strip()) for key, value in found]


@lru_cache(maxsize=1000)
def _named(name: str) -> Pairs:
    """The pairs of a node's name, which may also be a bare word."""
    return _pairs(name) or ([("", name)] if name else [])


def _before(pairs: Pairs, cell_key: str, skipped: list[str]) -> str:
    keys = [key for key, _ in pairs]
    above = pairs[: keys.index(cell_key)] if pairs else []
    return "-".join(value for key, value in above if key not in skipped)


def _qualified(node: str, technology: str, cell: str) -> str:
    """Puts the node's name before a short cell number, since every node has a cell 1."""
    return local_cell_id(node, technology, cell) if node and _LOCAL_ID.fullmatch(cell) else cell
