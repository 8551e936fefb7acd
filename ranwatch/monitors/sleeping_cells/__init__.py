"""Finds cells that have stopped serving, or lost power, from MDT reports."""

from ranwatch.monitors.sleeping_cells.monitor import SleepingCellMonitor

__all__ = ["SleepingCellMonitor"]
