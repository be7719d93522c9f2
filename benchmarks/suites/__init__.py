"""The pytest files that the benchmarks time."""
