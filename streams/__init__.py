"""Everything that touches the outside: Kafka, Redis, files and the command line."""
