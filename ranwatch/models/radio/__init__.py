"""Antennas and the LTE downlink, as both the simulator and the planner understand them."""
