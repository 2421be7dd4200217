"""Holding a call until a person approves or rejects it."""
