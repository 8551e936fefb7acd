"""The engine on Kafka: topics, the Faust agents and checkpoints."""
