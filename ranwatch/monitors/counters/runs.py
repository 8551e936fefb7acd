"""Sequential evidence: runs of bad periods, and the alarms that they raise."""

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.compiled import jitable
from ranwatch.core.table import Field, Record, Table
from ranwatch.monitors.counters.period import Period


class Runs(Table):
    """Each subject's present run of bad periods."""

    since_ms = Field[Ints](np.int64, 0)
    until_ms = Field[Ints](np.int64, 0)
    """The end of its latest bad period. It outlasts the run, to tell when the trouble ended."""
    periods = Field[Ints](np.int32, 0)
    evidence = Field[Floats](np.float32, 0)
    """Minus the log of the chance that a healthy subject gives such a run."""
    alarmed = Field[Flags](np.bool_, False)
    """Set by the test that owns the runs. Only their end clears it, however long they last."""
    dismissed = Field[Flags](np.bool_, False)
    """An operator has said that this run is no fault, so it raises no alarm again."""

    def end(self, subjects: Ints) -> None:
        ended = self.records[subjects].view(np.recarray)
        end_run(ended)
        self.records[subjects] = ended

    def dismiss(self, subjects: Ints, start_ms: int, end_ms: int) -> None:
        """Only runs that overlap the span: a later one is another fault."""
        overlap = (self.since_ms[subjects] <= end_ms) & (self.until_ms[subjects] >= start_ms)
        subjects = subjects[overlap & (self.periods[subjects] > 0)]
        self.alarmed[subjects], self.dismissed[subjects] = False, True


@jitable
def extend_run(run: Record, evidence: float, period: Period) -> None:
    if run.periods == 0:
        run.since_ms = period.start_ms
    run.until_ms = period.end_ms
    run.periods += 1
    run.evidence += evidence


@jitable
def raise_alarm(run: Record) -> None:
    run.alarmed = not run.dismissed


@jitable
def end_run(run: Record) -> None:
    run.periods = run.evidence = 0
    run.alarmed = run.dismissed = False
