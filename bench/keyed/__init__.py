"""The benchmark of keyed tables. See docs/benchmarks.md."""
