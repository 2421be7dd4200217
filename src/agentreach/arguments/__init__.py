"""Validates a call's arguments against the tool's schema, and repairs the values that have only one clear meaning."""
