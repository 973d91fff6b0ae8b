"""What an operator sees: metrics, probes, logs, lag and checks."""
