"""Which alerts show the same fault.

Alerts are linked by what they say and never by the order in which they came. A fault is a set of alerts with
a path of links between any two. The links:

- the same cells, from any stream, or again soon after they recovered;
- cells of one site that begin together;
- neighbours that begin together with the same symptom, or with the side effects of an outage;
- many sites anywhere that begin together with the same symptom;
- feeds that stop together.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter

from ranwatch.core.calendar import DAY_MS, HOUR_MS, MINUTE_MS
from ranwatch.streams.incidents.alert_record import AlertRecord
from ranwatch.streams.incidents.sites import Sites

_SIDE_EFFECTS = ("congestion", "throughput", "mobility", "retainability", "quality")
_NO_SITE = frozenset([""])
_since_ms = attrgetter("since_ms")
Link = tuple[AlertRecord, AlertRecord]


def together_ms(alert: AlertRecord) -> int:
    """Starts this close count as simultaneous, since a fault may first show in the next period's row."""
    return max(alert.period_ms, MINUTE_MS) if alert.period_ms <= HOUR_MS else alert.period_ms - 1


def flap_gap_ms(alert: AlertRecord) -> int:
    """Trouble that returns this soon after the alert's end is the same trouble."""
    return max(HOUR_MS, min(6 * alert.period_ms, 6 * HOUR_MS), 2 * alert.period_ms)


def grouped(alerts: Iterable[AlertRecord], sites: Sites) -> list[list[AlertRecord]]:
    """The alerts of each fault, in the order in which they fired."""
    by_start = sorted(alerts, key=lambda alert: (alert.since_ms, alert.id))
    sites_of = {alert: sites.of(alert.cells) or _NO_SITE for alert in by_start}
    group_of = {alert: [alert] for alert in by_start}
    for links in (_local_links, _mass_links):
        for one, other in links(by_start, sites_of, sites):
            smaller, larger = sorted((group_of[one], group_of[other]), key=len)
            if smaller is not larger:
                larger += smaller
                group_of.update(dict.fromkeys(smaller, larger))
    groups = {id(group): group for group in group_of.values()}
    return [sorted(group, key=lambda alert: (alert.fired_ms, alert.id)) for group in groups.values()]


def _local_links(
    by_start: Sequence[AlertRecord], sites_of: dict[AlertRecord, frozenset[str]], sites: Sites
) -> Iterator[Link]:
    at_site: dict[str, list[AlertRecord]] = defaultdict(list)
    for alert in by_start:
        for site in sites_of[alert]:
            at_site[site].append(alert)

    def beginning(places: Iterable[str], first_ms: float, last_ms: float) -> set[AlertRecord]:
        return {one for site in places for one in _beginning(at_site.get(site, ()), first_ms, last_ms)}

    for alert in by_start:
        own = sites_of[alert]
        first_ms, last_ms = alert.since_ms - together_ms(alert), alert.since_ms + together_ms(alert)
        for later in beginning(own, alert.since_ms, alert.until_ms + flap_gap_ms(alert)) - {alert}:
            if _is_same_fault(alert, later, sites):
                yield alert, later
        if alert.is_network_fault and len(_beginning(by_start, first_ms, last_ms)) > 1:
            for other in beginning(own, first_ms, last_ms):
                if other.is_network_fault:
                    yield alert, other
            for other in beginning(sites.around(own) | sites.of(alert.neighbours), first_ms, last_ms):
                if _symptom(alert) == _symptom(other) or _explains(alert, other) or _explains(other, alert):
                    yield alert, other


def _is_same_fault(alert: AlertRecord, later: AlertRecord, sites: Sites) -> bool:
    """`later` began at one of the same sites, while `alert` lasted or soon after."""
    lead_ms = later.since_ms - alert.since_ms
    begin_together = lead_ms <= max(together_ms(alert), together_ms(later))
    if not alert.cells:
        is_same_feed = (alert.region, alert.source) == (later.region, later.source)
        return alert.kind == later.kind and (begin_together or is_same_feed)
    cells = alert.cells_after(later.since_ms - flap_gap_ms(alert))
    if cells.isdisjoint(later.cells):
        return False
    # A failure of a whole area does not take in the older faults of single cells in it.
    own, theirs = sites.of(cells), sites.of(later.cells)
    if 2 * len(own & theirs) < max(len(own), len(theirs)):
        return False
    if _symptom(alert) == _symptom(later):
        return True
    # A cell may degrade before it fails, but an antenna that was turned last month is not today's outage.
    if all(one.is_network_fault or one.kind == "pattern_change" for one in (alert, later)):
        return lead_ms <= DAY_MS and later.since_ms <= alert.until_ms + together_ms(alert)
    return begin_together


def _explains(outage: AlertRecord, other: AlertRecord) -> bool:
    return outage.kind == "outage" and (other.kind == "handover_failures" or other.symptom in _SIDE_EFFECTS)


def _mass_links(
    by_start: Sequence[AlertRecord], sites_of: dict[AlertRecord, frozenset[str]], sites: Sites
) -> Iterator[Link]:
    """A failed router or controller takes sites that need not be neighbours."""
    alike: dict[tuple[str | None, str, str], list[AlertRecord]] = defaultdict(list)
    for alert in by_start:
        if alert.cells:
            for region in (alert.region, None):
                alike[region, *_symptom(alert)].append(alert)
    for (region, kind, _), alerts in alike.items():
        # Well above the number that fail by chance at the same time, which grows with the network.
        many = min(max(5, sites.count(region) // 100), 25) * (1 if kind == "outage" else 2)
        for start_ms, length_ms in {(alert.since_ms, together_ms(alert)) for alert in alerts}:
            together = _beginning(alerts, start_ms, start_ms + length_ms)
            if len(together) > 1 and len(frozenset().union(*map(sites_of.__getitem__, together))) >= many:
                yield from pairwise(together)


def _symptom(alert: AlertRecord) -> tuple[str, str]:
    return alert.kind, alert.symptom


def _beginning(by_start: Sequence[AlertRecord], first_ms: float, last_ms: float) -> Sequence[AlertRecord]:
    return by_start[
        bisect_left(by_start, first_ms, key=_since_ms) : bisect_right(by_start, last_ms, key=_since_ms)
    ]
