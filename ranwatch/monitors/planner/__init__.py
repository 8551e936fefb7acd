"""Keeps a sample of located reports, from which it advises on outages. It raises no alerts of its own."""

from ranwatch.monitors.planner.monitor import PlannerMonitor

__all__ = ["PlannerMonitor"]
