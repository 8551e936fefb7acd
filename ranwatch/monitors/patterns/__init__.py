"""Cell behaviour patterns, and alerts when a cell changes its pattern for good."""

from ranwatch.monitors.patterns.monitor import PatternMonitor

__all__ = ["PatternMonitor"]
