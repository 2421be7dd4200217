"""Ranks tools for a request. `finder` is the entry point, and is imported on first use because it loads numpy."""
