"""A seeded radio network that writes traces with known answers."""
