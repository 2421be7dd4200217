"""Measurements beside peers. docs/benchmarks.md has the commands and the current figures."""
