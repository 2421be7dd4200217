"""reach.yaml, as typed settings."""
