"""Which outages are one event."""

from collections import defaultdict
from collections.abc import Mapping

from ranwatch.monitors.base import Finding


def linked_groups(
    outages: Mapping[str, Finding], together_ms: int, site_of: Mapping[str, str]
) -> list[list[str]]:
    """Keys of outages that began within `together_ms` of each other at one site or in neighbouring cells."""
    by_cell, by_site = defaultdict(list), defaultdict(list)
    for key, finding in outages.items():
        for cell in finding.cells:
            by_cell[cell].append(key)
            if cell in site_of:
                by_site[site_of[cell]].append(key)

    links = defaultdict(set)
    for key, finding in outages.items():
        near = [other for cell in (*finding.cells, *finding.related) for other in by_cell.get(cell, ())]
        near += [other for cell in finding.cells if cell in site_of for other in by_site[site_of[cell]]]
        for other in near:
            if abs(outages[other].since_ms - finding.since_ms) <= together_ms:
                links[key].add(other)
                links[other].add(key)

    groups, placed = [], set()
    for key in sorted(outages):
        if key not in placed:
            group = [key]
            placed.add(key)
            for member in group:
                group += links[member] - placed
                placed |= links[member]
            groups.append(sorted(group))
    return groups
