"""Checkpoints of format version 1, which had one clock for a region and an engine for each slow monitor."""

from collections.abc import Mapping
from typing import Any

from ranwatch.streams.migrations import monitor_state_from_version_1

Document = dict[str, Any]
SLOW_ENGINES = {"kpis": "patterns", "handovers": "clusters"}
"""By stream."""


def checkpoint_from_version_1(stream: str, checkpoints: Mapping[str, Document]) -> Document:
    """One checkpoint from those of a stream's engines, which are given by the engine's name.

    The input is read on from the engine that was furthest behind. The monitors of the other skip the windows
    that they have judged.
    """
    engines = [checkpoint["engine"] for checkpoint in checkpoints.values()]
    behind = min(engines, key=lambda engine: engine["next_position"])
    leading = checkpoints[stream]["engine"] if stream in checkpoints else behind
    regions = {}
    for name in dict.fromkeys(name for engine in engines for name in engine["regions"]):
        runners = {
            monitor: _runner(monitor, lane, is_ahead=engine["next_position"] > behind["next_position"])
            for engine in engines
            for monitor, lane in engine["regions"].get(name, {}).get("lanes", {}).items()
        }
        regions[name] = {"runners": runners}
        if name in behind["regions"]:
            regions[name]["windower"] = _windower(stream, behind["regions"][name])
        if name in leading["regions"]:
            regions[name]["silence"] = leading["regions"][name]["pulse"]
    published_from: dict[str, int] = {}
    for checkpoint in checkpoints.values():
        for topic, offset in checkpoint["published_from"].items():
            published_from[topic] = min(offset, published_from.get(topic, offset))
    positions = {key: behind[key] for key in ("next_position", "resume_position")}
    return {
        "engine": leading | positions | {"regions": regions},
        "outbox": [message for checkpoint in checkpoints.values() for message in checkpoint["outbox"]],
        "published_from": published_from,
    }


def _windower(stream: str, region: Document) -> Document:
    """The records that were held become pending. The sources are learnt anew, from them on."""
    clock = region["clock"]
    windower: Document = {"held": {"steps": {"pending": region["held_steps"]}}}
    if clock["last_start_ms"] is not None:
        # The first time is not known, and must not make older records look like a wrong clock.
        windower["timeline"] = {"first_ms": 0.0, "newest_ms": float(clock["last_start_ms"])}
        windower["closed_until_ms"] = float(clock["closed_until_ms"])
        windower["sources"] = {"records_per_step": float(clock["usual_rows"])}
        if stream in SLOW_ENGINES:
            windower["period_ms"] = clock["period_ms"] or 0
    return windower


def _runner(monitor: str, lane: Document, is_ahead: bool) -> Document:
    state = lane["monitor"] and monitor_state_from_version_1(monitor, lane["monitor"])
    return lane | {"monitor": state, "skip_until_ms": (lane["watermark_ms"] or 0) * is_ahead}
