"""Clusters of cells that keep their handovers among themselves.

After "Mobility-Aware Cell Clustering Mechanism for Self-Organizing Networks" (IEEE Access, 2018).
"""
