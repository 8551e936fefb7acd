"""Which cells have changed for good?

The paper calls every new label a change, but a cell near the border of two patterns flips all the time.
Here the cell itself must have moved, in one of two ways:

- A step: several days in a row are each far from every day that the cell had before, days off included.
  So an undeclared holiday, or a cell that sleeps on some nights only, is nothing new.
- A slide: all remembered working days are far from the cell's anchor. This finds gradual changes, and
  an office cell that looks like Sunday from now on.

Distances are those of `Space`: 1 is the typical distance between two cells.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints, has_any
from ranwatch.models.medians import median_of_known
from ranwatch.models.patterns.arrays import distance, known_mean, known_median, or_zero
from ranwatch.models.patterns.features import Space
from ranwatch.monitors.patterns.history import IS_WORKING, History

_FAR_FACTOR = 1.25
"""A slide, or a step that stays within one pattern, must be this many times the least move."""
_REGION_FACTOR = 1.75
_CELL_FACTOR = 2.0
_SMALLEST_CROWD = 5
_LEAST_WORKING_DAYS = 2


@dataclass(frozen=True)
class Moves:
    """One row for each cell that has changed."""

    cells: Ints
    since: Ints
    profiles: Floats
    patterns: Ints
    distances: Floats


@dataclass(frozen=True)
class JudgedDay:
    """One day of some labelled cells."""

    day: int
    working: bool
    cells: Ints
    points: Floats
    from_anchor: Floats
    """Each cell's distance from its usual profile."""

    def regional_bar(self) -> float:
        """The move that a cell must exceed. A storm or a redefined counter moves most cells at once."""
        enough = len(self.cells) >= _SMALLEST_CROWD
        return _REGION_FACTOR * float(median_of_known(self.from_anchor)) if enough else 0.0


def follow(history: History, space: Space, judged: JudgedDay, least: float, regional_bar: float) -> None:
    """Extends or ends the cells' runs of unusual days."""
    cells, points, away = judged.cells, judged.points, judged.from_anchor
    day, working, bar = judged.day, judged.working, max(least, regional_bar)
    since = history.novel_since[cells]
    novel = away > bar
    if not (has_any(novel) or has_any(since) or has_any(history.away_since[cells])):
        return

    start = np.where(since > 0, since, day)
    suspects = cells[novel]
    # The day before a step often holds a part of it.
    earlier = (history.days[suspects] > 0) & (history.days[suspects] < start[novel, None] - 1)
    to_days = distance(points[novel, None], space.points(history.profiles[suspects]))
    novel[novel] = np.where(earlier, to_days, np.inf).min(axis=1) > bar
    if not working:
        # A cell's first days off are unlike its working days, which is no news.
        novel &= ((history.days[cells] > 0) & (history.days[cells] < start[:, None]) & ~IS_WORKING).any(
            axis=1
        )

    # Cells can differ on working days alone, so an ordinary day off does not end a run that has some.
    paused = (since > 0) & (history.working_days(cells, since) > 0) & (not working)
    history.novel_since[cells] = np.where(novel | paused, start, 0)
    history.novel_days[cells] = np.where(novel | paused, history.novel_days[cells] + novel, 0)
    if working:
        since = history.away_since[cells]
        far = away > max(_FAR_FACTOR * least, regional_bar)
        history.away_since[cells] = np.where(far, np.where(since > 0, since, day), 0)


def lasting_moves(
    history: History,
    space: Space,
    cells: Ints,
    classify: Callable[[Floats], Ints],
    least: float,
    lasting_days: int,
) -> Moves | None:
    """The cells whose run of unusual days has lasted and moved them far enough. Other long runs end."""
    cells = cells[(history.novel_since[cells] > 0) | (history.away_since[cells] > 0)]
    if not len(cells):
        return None
    novel_working_days = history.working_days(cells, history.novel_since[cells])
    stepped = (history.novel_days[cells] >= lasting_days) & (novel_working_days >= _LEAST_WORKING_DAYS)
    lasted = stepped | history.slid(cells)
    if not lasted.any():
        return None
    cells, stepped, novel_working_days = cells[lasted], stepped[lasted], novel_working_days[lasted]
    since = np.where(stepped, history.novel_since[cells], history.away_since[cells])
    recent = history.days[cells] >= since[:, None]
    profiles = known_mean(history.working_profiles(cells, recent), axis=1)
    points, anchors = space.points(profiles), space.points(history.anchors[cells])
    moved = distance(points, anchors)
    patterns = classify(profiles)

    relabelled = patterns != history.patterns[cells]
    changed = moved > np.where(relabelled, least, np.where(stepped, _FAR_FACTOR * least, np.inf))
    scatter = _scatter(history, space, cells, np.where(stepped[:, None], ~recent, recent))
    changed &= moved > _CELL_FACTOR * or_zero(scatter)
    in_vain = cells[~changed & (novel_working_days > lasting_days)]
    history.novel_since[in_vain] = history.novel_days[in_vain] = 0
    return Moves(cells[changed], since[changed], profiles[changed], patterns[changed], moved[changed])


def accept(history: History, moves: Moves) -> None:
    """Make the new behaviour the usual one, so that going back is a step too."""
    cells = moves.cells
    history.days[cells] *= history.days[cells] >= moves.since[:, None]
    history.anchors[cells] = moves.profiles
    history.patterns[cells] = moves.patterns
    history.novel_since[cells] = history.novel_days[cells] = history.away_since[cells] = 0


def _scatter(history: History, space: Space, cells: Ints, chosen: Flags) -> Floats:
    """How far each cell's chosen working days typically are from their mean. Erratic cells must move more."""
    points = space.points(history.working_profiles(cells, chosen))
    distances = distance(points, known_mean(points, axis=1)[:, None])
    return known_median(np.where(np.isnan(points).all(axis=2), np.nan, distances).T)
