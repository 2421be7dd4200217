"""Reach's own state. No other package knows SQL or Redis for it."""
