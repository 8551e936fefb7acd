"""Groups of users who move together. Start at `monitor.py`."""

from ranwatch.monitors.mobility.monitor import MobilityMonitor

__all__ = ["MobilityMonitor"]
