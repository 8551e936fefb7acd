"""Has a model's error risen for good? River's Page-Hinkley test, run afresh over a bounded history.

The history is a list of floats that the caller keeps in its state, so no detector has to be saved and a
restored monitor decides exactly as one that never stopped.
"""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class DriftTest:
    """Empty the history after each refit.

    >>> test = DriftTest(tolerance=0.1, threshold=1.0)
    >>> test.drifted([1.0, 1.1, 0.9, 1.0, 1.1]), test.drifted([1.0, 1.1, 0.9, 2.0, 2.1])
    (False, True)
    """

    tolerance: float
    """A rise above the running mean that is ignored, in the errors' unit."""
    threshold: float
    """Drift is reported once the rises beyond the tolerance add up to this."""
    min_length: int = 3
    max_length: int = 64

    def extended(self, history: Sequence[float], error: float) -> list[float]:
        """The history with one more error, less what has grown too old."""
        return [*history, float(error)][-self.max_length :]

    def drifted(self, history: Sequence[float]) -> bool:
        # Errors that all lie within the tolerance cannot add up, and River takes half a second to import.
        if len(history) < self.min_length or max(history) - min(history) <= self.tolerance:
            return False
        from river.drift import PageHinkley

        detector = PageHinkley(self.min_length, self.tolerance, self.threshold, mode="up")
        for error in history:
            detector.update(error)
            if detector.drift_detected:
                return True
        return False
