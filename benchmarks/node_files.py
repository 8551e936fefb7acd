"""Counter files with the size and shape of a real Ericsson node's: 6 cells, 3,000 values and some 160 kB."""

from typing import NamedTuple

import numpy as np
from isal import igzip

from ranwatch.core.calendar import MINUTE_MS, iso

PERIOD_S = 900
PERIOD_MS = 15 * MINUTE_MS
LTE, NR_CENTRAL, NR = (
    "ENodeBFunction=1,EUtranCellFDD",
    "GNBCUCPFunction=1,NRCellCU",
    "GNBDUFunction=1,NRCellDU",
)
CELL_SUFFIXES = ("1", "2", "NR-1", "NR-2", "NR-3", "NR-4")
"""A cell's id is its node's name, a dash and one of these."""
_TEMPLATES = 8
_SHARE_OF_ZEROS = 0.7


class Group(NamedTuple):
    """A `measInfo`. The first `vectors` of its counters have `bins` values each."""

    kind: str
    objects: int
    counters: int
    vectors: int = 0
    bins: int = 0


UNKNOWN_COUNTERS = [
    *(Group(LTE, 2, 68, 12, 10) for _ in range(4)),
    *(Group(NR_CENTRAL, 4, 49) for _ in range(3)),
    *(Group(NR, 4, 61, 15, 24) for _ in range(4)),
    *(Group(f"Equipment=1,Unit{kind}", 4, 5, 1, 25) for kind in range(22)),
]
KNOWN_COUNTERS = {
    LTE: {
        "pmRrcConnLevSum": 180,
        "pmPdcpVolDlDrb": 400_000,
        "pmPdcpVolUlDrb": 40_000,
        "pmRrcConnEstabAtt": 100,
        "pmRrcConnEstabSucc": 99,
        "pmErabEstabAttInit": 100,
        "pmErabEstabSuccInit": 99,
        "pmErabRelNormalEnb": 98,
        "pmErabRelAbnormalEnb": 1,
        "pmErabRelAbnormalEnbAct": 0.5,
        "pmUeThpTimeUl": 8_000,
        "pmUeThpVolUl": 32_000,
    },
    NR_CENTRAL: {"pmRrcConnLevelSumSa": 180},
    NR: {"pmMacVolDl": 50_000_000, "pmMacVolUl": 5_000_000},
}
"""The counters that ranwatch understands, with their counts in a period for each connected user."""
_SAMPLES = {LTE: "pmRrcConnLevSamp", NR_CENTRAL: "pmRrcConnLevelSamp"}
_CELLS_OF = {LTE: slice(0, 2), NR_CENTRAL: slice(2, 6), NR: slice(2, 6)}


class NodeFiles:
    """Each file has its own known counters. The others are drawn from a few templates, which is cheap."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self._unknown = [_unknown_groups(random) for _ in range(_TEMPLATES)]
        self._random = random

    def text(self, node, start_ms, users, down_s=0):
        """`users` has a number for each cell."""
        known = ""
        for kind, per_user in KNOWN_COUNTERS.items():
            others = {_SAMPLES[kind]: 180} if kind in _SAMPLES else {}
            others |= {"pmCellDowntimeAuto": down_s} if kind != NR_CENTRAL else {}
            rows = [
                [*(round(count * one) for count in per_user.values()), *others.values()]
                for one in users[_CELLS_OF[kind]]
            ]
            known += _group(kind, [*per_user, *others], rows)
        text = (
            '<measCollecFile xmlns="http://www.3gpp.org/ftp/specs/archive/32_series/32.435#measCollec">\n'
            f'  <measData>\n    <managedElement localDn="NODE"/>\n{known}'
            f"{self._unknown[self._random.integers(_TEMPLATES)]}  </measData>\n</measCollecFile>\n"
        )
        return text.replace("NODE", node).replace("END", iso(start_ms + PERIOD_MS)).encode()

    def gzipped(self, *arguments, **options):
        return igzip.compress(self.text(*arguments, **options))


def _unknown_groups(random):
    def value(bins):
        counts = random.lognormal(2, 3, bins).astype(int) * (random.random(bins) > _SHARE_OF_ZEROS)
        return ",".join(map(str, counts))

    text = ""
    for number, group in enumerate(UNKNOWN_COUNTERS):
        bins = [group.bins if place < group.vectors else 1 for place in range(group.counters)]
        names = [f"pmGroup{number}Counter{place}" for place in range(group.counters)]
        text += _group(group.kind, names, [list(map(value, bins)) for _ in range(group.objects)])
    return text


def _group(kind, names, rows):
    text = '    <measInfo>\n      <granPeriod duration="PT900S" endTime="END"/>\n'
    text += "".join(f'      <measType p="{p}">{name}</measType>\n' for p, name in enumerate(names, 1))
    for number, values in enumerate(rows, 1):
        text += f'      <measValue measObjLdn="ManagedElement=NODE,{kind}={number}">\n'
        text += "".join(f'        <r p="{p}">{value}</r>\n' for p, value in enumerate(values, 1))
        text += "      </measValue>\n"
    return text + "    </measInfo>\n"
