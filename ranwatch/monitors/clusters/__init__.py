"""Clusters of cells by their handovers, and the lists that optimisers draw from them."""

from ranwatch.monitors.clusters.monitor import ClusterMonitor

__all__ = ["ClusterMonitor"]
