"""The reports of open windows, which can be many minutes of a feed that comes in files."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ranwatch.core.arrays import Ints
from ranwatch.core.calendar import SECOND_MS

WINDOW_MS = 5 * SECOND_MS


@dataclass
class _Piece:
    """In time order, so that the oldest windows can be sliced off."""

    reports: pl.DataFrame
    first_ms: int
    allocated_rows: int
    """A slice keeps the memory of the whole."""


class WaitingReports:
    """Taking out a window costs what that window holds, however much else is waiting."""

    def __init__(self) -> None:
        self._pieces: list[_Piece] = []

    def add(self, reports: pl.DataFrame) -> None:
        if reports.height:
            if not reports["time_ms"].is_sorted():
                reports = reports.sort("time_ms")
            self._pieces.append(_Piece(reports, reports["time_ms"][0], reports.height))

    def take_before(self, until_ms: int) -> pl.DataFrame | None:
        taken, pieces, self._pieces = [], self._pieces, []
        for piece in pieces:
            if piece.first_ms < until_ms:
                count = int(piece.reports["time_ms"].to_numpy().searchsorted(until_ms))
                taken.append(piece.reports[:count])
                if count == piece.reports.height:
                    continue
                piece.reports = piece.reports[count:]
                piece.first_ms = piece.reports["time_ms"][0]
                if len(pieces) > 16 and 2 * piece.reports.height < piece.allocated_rows:
                    piece.reports = piece.reports[np.arange(piece.reports.height)]
                    piece.allocated_rows = piece.reports.height
            self._pieces.append(piece)
        return pl.concat(taken, how="diagonal", rechunk=True) if taken else None

    def take_pieces(self) -> list[pl.DataFrame]:
        pieces, self._pieces = self._pieces, []
        return [piece.reports for piece in pieces]

    def positions(self) -> list[Ints]:
        return [piece.reports["_position"].to_numpy() for piece in self._pieces]
