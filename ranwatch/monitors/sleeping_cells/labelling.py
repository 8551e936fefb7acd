"""Trains the report classifier from the stream, and labels as many reports as the evidence needs."""

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.calendar import HOUR_MS
from ranwatch.models.diffusion.classifier import FAILURE, FEATURES, PERIODIC, TRAINING_ROWS, Classifier
from ranwatch.monitors.sleeping_cells.reading import WindowReader

_FIRST_FIT_ROWS = 1000
_REFIT_MS = 6 * HOUR_MS
_FILLING_WINDOWS = 12
"""A class's training rows come from at least so many windows."""
_SLOW_TURN = 32
"""Once the training set is full, a hundredth of it is renewed every so many windows."""
_ROUTINE_TURN = 24
_ROUTINE_SHARE = 0.03
"""This share of one window in `_ROUTINE_TURN` is labelled, to learn each area's share of failures."""
_FEWEST_LABELS = 120
_MAPPED_REPORTS = 8000


class LatestRows(msgspec.Struct):
    """The latest rows, in no order."""

    rows: Floats
    added: int = 0

    @classmethod
    def of(cls, length: int, width: int) -> "LatestRows":
        return cls(np.zeros((length, width), np.float32))

    @property
    def filled(self) -> Floats:
        return self.rows[: self.added]

    def add(self, rows: Floats) -> None:
        self.rows[(self.added + np.arange(len(rows))) % len(self.rows)] = rows
        self.added += len(rows)


class Labelling(msgspec.Struct):
    """The training set, the classifier and the latest labelled reports."""

    examples: list[LatestRows] = msgspec.field(
        default_factory=lambda: [LatestRows.of(rows, len(FEATURES)) for rows in TRAINING_ROWS]
    )
    classifier: Classifier | None = None
    fitted_ms: int = 0
    fitted_in_full: bool = False
    windows: int = 0
    mapped: LatestRows = msgspec.field(default_factory=lambda: LatestRows.of(_MAPPED_REPORTS, 3))
    """Latitude, longitude and 1 if failure-like, for the heat map."""

    def label(self, reading: WindowReader, rows: Ints, urgent: Flags, features: int) -> tuple[Ints, Flags]:
        """Which of `rows` were labelled, and which of those look like a radio link failure."""
        chosen = urgent.nonzero()[0]
        routine = self.windows % _ROUTINE_TURN == 0 or not self.mapped.added
        if self.classifier is None or not (routine or len(chosen)):
            return chosen[:0], urgent[:0]
        random = np.random.default_rng(abs(reading.window.start_ms))
        budget = max(int(_ROUTINE_SHARE * len(reading.trigger)), _FEWEST_LABELS)
        chosen = _sample(chosen, budget, random)
        if routine:
            chosen = np.concatenate([chosen, _sample(np.flatnonzero(~urgent), budget, random)])
        labelled = rows.take(chosen)
        failing = self.classifier.label(reading.features(labelled, features)) == FAILURE
        if routine:
            place = [reading.column(name).take(labelled) for name in ("latitude", "longitude")]
            self.mapped.add(np.column_stack([*place, failing]))
        return chosen, failing

    def learn(self, reading: WindowReader, features: int) -> None:
        """The classifier learns what each kind of report looks like, which an outage does not change."""
        self.windows += 1
        if self.fitted_in_full and self.windows % _SLOW_TURN:
            return
        now_ms = reading.window.end_ms
        random = np.random.default_rng(abs(now_ms))
        for trigger, ring in enumerate(self.examples):
            renewing = self.fitted_in_full and ring.added >= len(ring.rows)
            intake = len(ring.rows) // (100 if renewing else _FILLING_WINDOWS)
            rows = _sample(np.flatnonzero(reading.trigger == trigger), intake, random)
            ring.add(reading.features(rows, features))

        periodic = self.examples[PERIODIC].added
        full = periodic >= TRAINING_ROWS[PERIODIC]
        if self.classifier is None:
            # A dense feed is about to fill the training set, so it waits for that.
            due = full or (periodic >= _FIRST_FIT_ROWS and self.windows > 2 * _FILLING_WINDOWS)
        else:
            due = full > self.fitted_in_full or now_ms - self.fitted_ms >= _REFIT_MS
        if due:
            self.classifier = Classifier.fit([ring.filled for ring in self.examples], seed=abs(now_ms))
            self.fitted_ms, self.fitted_in_full = now_ms, full


def _sample(rows: Ints, at_most: int, random: np.random.Generator) -> Ints:
    return rows if len(rows) <= at_most else random.choice(rows, at_most, replace=False)
