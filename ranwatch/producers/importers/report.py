"""What an import tells its user: how it read each column, and what it left out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

UNREADABLE_VALUES = "values that are unreadable or out of range"


@dataclass
class Report:
    """Grows while the files are read."""

    readings: dict[tuple[str, ...], list[str]] = field(default_factory=dict)
    """The lines that describe one way of reading, and the files or sheets that were read so."""
    left_out: Counter[str] = field(default_factory=Counter)
    warnings: dict[str, None] = field(default_factory=dict)
    accepted: Counter[str] = field(default_factory=Counter)
    rejected: int = 0
    first_rejected: str = ""
    coverage: list[str] = field(default_factory=list)
    """What can be watched with the trace as it now is."""

    def describe(self, label: str, lines: list[str]) -> None:
        self.readings.setdefault(tuple(lines), []).append(label)

    def warn(self, text: str) -> None:
        """A warning that is given again is listed once."""
        self.warnings[text] = None

    def warn_of_empty_source(self, name: str, source: str) -> None:
        remedy = f"choose another with --map {name}=COLUMN"
        if "seconds-" in source:
            remedy = "give the length of a period, as in --map period='const:60 @min'"
        self.warn(f"{source} was chosen for {name} and gave no values; {remedy}")

    def lines(self) -> Iterator[str]:
        for lines, labels in self.readings.items():
            yield labels[0] + (f" and {len(labels) - 1:,} more" if len(labels) > 1 else "")
            yield from (f"  {line}" for line in lines)
        yield from (f"Left out: {count:,} {what}" for what, count in self.left_out.items() if count)
        yield from (f"Check: {warning}" for warning in self.warnings)
        if self.rejected:
            yield f"Rejected: {self.rejected:,} rows, the first at {self.first_rejected}"

    def totals(self) -> str:
        return (
            ", ".join(f"{count:,} {stream} records" for stream, count in self.accepted.items())
            or "no records"
        )
