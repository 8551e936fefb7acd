"""Trace folders: reading them in time order and writing them."""
