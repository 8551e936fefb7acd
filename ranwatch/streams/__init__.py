"""The event-time engine and its two runners: replay and the Kafka worker."""
