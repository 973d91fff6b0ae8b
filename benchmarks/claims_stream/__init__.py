"""The workload, services and peers of the claims benchmarks."""
