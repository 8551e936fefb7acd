from ranwatch.monitors.mobility.monitor import MobilityMonitor

__all__ = ["MobilityMonitor"]
