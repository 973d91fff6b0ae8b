"""Real Apache Kafka and Redis on loopback, for development and tests. Needs no Python package."""
