"""Which tools exist, and in which version."""
