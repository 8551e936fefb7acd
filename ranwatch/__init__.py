"""A streaming monitor for cellular networks."""
