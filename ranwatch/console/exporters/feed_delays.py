"""Telling a live feed, however delayed, from old data that is being published."""

from collections import defaultdict
from threading import Lock

_HOUR_S = 3600
_HOURS_KEPT = 200
Feed = tuple[str, str]
"""A region and a stream."""


class FeedDelays:
    """A live feed keeps pace with the clock: a day later, its data is about a day newer.

    History is read much faster than that, and then stands still. Safe to use from several threads.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._reached: dict[Feed, dict[float, tuple[float, float]]] = defaultdict(dict)
        """By feed and hour of the clock: when it last advanced, and to which event time, in seconds."""

    def observe(self, feed: Feed, event_s: float, published_s: float) -> None:
        """At `published_s` by the clock, the feed had been judged up to `event_s`. In any order."""
        with self._lock:
            by_hour, hour = self._reached[feed], published_s // _HOUR_S
            if hour not in by_hour or event_s > by_hour[hour][1]:
                by_hour[hour] = (published_s, event_s)
            if len(by_hour) > _HOURS_KEPT:
                del by_hour[min(by_hour)]

    def is_live(self, feed: Feed, since_s: float, history_after_s: float) -> bool:
        """Whether its data was recent, or kept pace with the clock, at `since_s` or at any time after."""
        with self._lock:
            observed = sorted(self._reached.get(feed, {}).values())
        # A worker that restarts repeats how far it had got, which is no progress.
        advances = observed[:1]
        for at_s, to_s in observed:
            if to_s > advances[-1][1]:
                advances.append((at_s, to_s))
        while advances:
            at_s, to_s = advances.pop()
            if at_s - to_s <= history_after_s or any(
                at_s - then_s >= _HOUR_S and 0.5 <= (to_s - from_s) / (at_s - then_s) <= 2
                for then_s, from_s in advances
            ):
                return True
            if at_s // _HOUR_S <= since_s // _HOUR_S:
                break
        return False
