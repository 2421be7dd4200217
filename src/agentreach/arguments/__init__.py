"""Validating a call's arguments against the tool's schema, and repairing those that have one clear meaning."""
