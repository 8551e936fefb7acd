"""One module per family of scenarios. Each has a `SCENARIOS` mapping from name to `Scenario`."""
