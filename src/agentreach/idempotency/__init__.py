"""Exactly-once writes: the journal, and replaying an earlier outcome instead of repeating a write."""
