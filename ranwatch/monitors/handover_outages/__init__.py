"""Dead and sick cells, and failing relations, from handover counters."""

from ranwatch.monitors.handover_outages.monitor import HandoverOutageMonitor

__all__ = ["HandoverOutageMonitor"]
