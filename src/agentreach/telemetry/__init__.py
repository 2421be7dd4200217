"""Metrics, logs and statistics about calls, and the set-up of tracing."""
