"""The files that `replay --out` writes."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from ranwatch.streams.reports import OUTCOMES, Snapshot

_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?[\d.]+$"


def spreadsheet_safe(table: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe before any text that a spreadsheet would run as a formula."""

    def guarded(text: pl.Series) -> pl.Series:
        return (
            ("'" + text)
            .zip_with(text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER), text)
            .alias(text.name)
        )

    safe = table.with_columns(guarded(column) for column in table if column.dtype == pl.String)
    return safe.rename(
        dict(zip(table.columns, guarded(pl.Series(table.columns, dtype=pl.String)), strict=True))
    )


def summary_of(snapshot: Snapshot, streams: Iterable[str]) -> dict[str, Any]:
    counts = {
        stream: {outcome: snapshot.records[stream, outcome] for outcome in OUTCOMES} for stream in streams
    }
    return {
        "streams": {
            stream: {"read": sum(outcomes.values()), **outcomes} for stream, outcomes in counts.items()
        },
        "blanked_values": {stream: snapshot.blanked[stream] for stream in counts},
        "monitors": [
            {
                "monitor": lane.monitor,
                "region": lane.region,
                "learnt": float(lane.status.learnt),
                "note": lane.status.note,
            }
            for lane in snapshot.lanes
        ],
    }


class ReplayFolder(ExitStack):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self._alerts = self.enter_context((path / "alerts.jsonl").open("wb"))
        self._rejected = self.enter_context((path / "rejected.jsonl").open("wb"))

    def add_alerts(self, events: list[dict[str, Any]]) -> None:
        self._alerts.write(msgspec.json.Encoder().encode_lines(events))

    def add_rejected(self, rows: pl.DataFrame) -> None:
        self._rejected.write(rows.write_ndjson().encode())

    def write_results(self, summary: dict[str, Any], tables: Mapping[str, pl.DataFrame]) -> None:
        (self.path / "summary.json").write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
        for name, table in tables.items():
            spreadsheet_safe(table).write_csv(self.path / f"{name}.csv")
