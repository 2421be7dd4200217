"""Metrics, logs and statistics about calls."""
