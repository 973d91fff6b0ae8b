"""Pure logic: no Kafka, Redis, files or clock."""
