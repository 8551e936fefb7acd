"""Bounding the memory of open windows: when too many reports wait, the windows keep half of the users."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats
from ranwatch.streams.windows.state import OpenWindow
from ranwatch.streams.windows.waiting_reports import WINDOW_MS

MOST_WAITING_REPORTS = 1_500_000


def count_in(windows: dict[int, OpenWindow], times_ms: Floats) -> bool:
    """Count reports into their windows, which open if need be. Returns whether some had to be halved."""
    numbers = times_ms.astype(np.int64) // WINDOW_MS
    first = int(numbers.min())
    counts = np.bincount(numbers - first)
    waiting = sum(window.reports for window in windows.values())
    halvings = max((window.halvings for window in windows.values()), default=0)
    halvings = max(0, halvings - (waiting < MOST_WAITING_REPORTS // 4))
    for offset in counts.nonzero()[0].tolist():
        window = windows.setdefault((first + offset) * WINDOW_MS, OpenWindow(0, halvings))
        kept = -(-int(counts[offset]) >> window.halvings)
        window.reports, waiting = window.reports + kept, waiting + kept
    if waiting <= MOST_WAITING_REPORTS:
        return False
    least = min(window.halvings for window in windows.values())
    for window in windows.values():
        if window.halvings == least:
            window.reports, window.halvings = window.reports // 2, least + 1
    return True


def in_sample(reports: pl.DataFrame, windows: Mapping[int, OpenWindow], by_user: bool) -> Flags:
    """Each halving keeps half of the users that the one before kept, with all their reports."""
    halvings_of = {start_ms: window.halvings for start_ms, window in windows.items()}
    halvings = (reports["time_ms"] // WINDOW_MS * WINDOW_MS).replace_strict(halvings_of, default=0).to_numpy()
    hashes = reports["time_ms", "cell_id", "ue_id"].hash_rows().to_numpy()
    if by_user:
        hashes = np.where(reports["ue_id"].is_null().to_numpy(), hashes, reports["ue_id"].hash().to_numpy())
    return (hashes >> np.uint64(32)).astype(np.int64) >> (32 - halvings) == 0
