"""Quality and speed beside peers. docs/benchmarks.md has the figures and the methods."""
