"""A pattern in an engineer's words."""

import re
from collections.abc import Sequence

import numpy as np

from ranwatch.core.arrays import Floats
from ranwatch.models.patterns.arrays import or_zero
from ranwatch.monitors.patterns.open_days import TRAFFIC_KPIS

_PHRASES = {
    "users": ("few users", "many users"),
    "active_users": ("few active users", "many active users"),
    "dl_volume": ("light downlink traffic", "heavy downlink traffic"),
    "ul_volume": ("light uplink traffic", "heavy uplink traffic"),
    "ue_distance": ("nearby users", "distant users"),
    "timing_advance": ("nearby users", "distant users"),
}
_ACRONYMS = re.compile(r"\b(bler|cqi|dl|erab|mcs|prb|qpsk|rach|rrc|rsrp|rsrq|rssi|sinr|ue|ul)\b")
_TERMS = 3
_NOTABLE_Z = 0.4
_ALIKE_CORRELATION = 0.9
_HIGH_IS_GOOD = re.compile(r"throughput|cqi|sinr|rsrp|rsrq|mcs|success_rate|spectral_efficiency")
_HIGH_IS_BAD = re.compile(r"drop_rate|interference|bler|latency|loss|retransmission|qpsk_share|ul_.*rssi")


def phrase(kpi: str, high: bool) -> str:
    """
    >>> phrase("users", True), phrase("cqi", False), phrase("ue_distance", True), phrase("dl_prb_use", True)
    ('many users', 'low CQI', 'distant users', 'high DL PRB use')
    """
    name = _ACRONYMS.sub(lambda match: match[0].upper(), kpi.replace("_", " "))
    return _PHRASES.get(kpi, (f"low {name}", f"high {name}"))[high]


def describe(kpis: Sequence[str], pattern_z: Floats, cell_z: Floats) -> list[str]:
    """Name each pattern's most unusual KPIs, but only one of those that rise and fall together.
    Patterns that differ only in degree are ranked.

    The z-scores of the KPIs' means have shapes (patterns, KPIs) and (cells, KPIs).
    """
    centred = or_zero(cell_z) - or_zero(cell_z).mean(axis=0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    alike = np.abs(unit.T @ unit) > _ALIKE_CORRELATION
    preference = np.array([1.5 if kpi in _PHRASES else 1.0 for kpi in kpis])

    descriptions: list[str] = []
    for z in or_zero(pattern_z):
        chosen: list[int] = []
        most_unusual = np.argsort(-np.abs(z) * preference, kind="stable")
        for kpi in most_unusual:
            if abs(z[kpi]) >= _NOTABLE_Z and not alike[kpi, chosen].any():
                chosen.append(kpi)
        terms = [phrase(kpis[kpi], bool(z[kpi] > 0)) for kpi in chosen] or ["close to the region's average"]
        length = _TERMS
        while ", ".join(terms[:length]) in descriptions and length < len(terms):
            length += 1
        descriptions.append(", ".join(terms[:length]))
    strength = np.abs(or_zero(pattern_z)).max(axis=1)
    return [_ranked(descriptions, strength, index) for index in range(len(descriptions))]


def is_for_the_better(kpis: Sequence[str], shift_z: Floats) -> bool:
    """Whether the KPIs with a known good direction rose on the whole, and the cell kept its traffic.

    >>> kpis = ["users", "cqi", "drop_rate"]
    >>> is_for_the_better(kpis, np.array([0, 1, -1])), is_for_the_better(kpis, np.array([-2, 1, -1]))
    (True, False)
    """
    good = np.array([bool(_HIGH_IS_GOOD.search(kpi)) - bool(_HIGH_IS_BAD.search(kpi)) for kpi in kpis])
    gains = (good * shift_z)[good != 0]
    lost_traffic = (shift_z[np.isin(kpis, TRAFFIC_KPIS)] < -_NOTABLE_Z).any()
    if lost_traffic or not len(gains):
        return False
    return bool(gains.max() >= _NOTABLE_Z and gains.clip(min=0).sum() >= -3 * gains.clip(max=0).sum())


def _ranked(descriptions: list[str], strength: Floats, index: int) -> str:
    words = descriptions[index]
    twins = [other for other in np.argsort(-strength, kind="stable") if descriptions[other] == words]
    rank = twins.index(index)
    if len(twins) == 1:
        return words
    degree = {0: "most", len(twins) - 1: "least"}.get(
        rank, "less" if len(twins) == 3 else f"no. {rank + 1} most"
    )
    return f"{words}; {degree} marked"
