"""Dead and sick cells from their KPIs."""

from ranwatch.monitors.kpi_outages.monitor import KpiOutageMonitor

__all__ = ["KpiOutageMonitor"]
