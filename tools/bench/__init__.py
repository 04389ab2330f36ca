"""The benchmark. `tools/benchmark` runs it, and docs/performance.md gives its method."""
