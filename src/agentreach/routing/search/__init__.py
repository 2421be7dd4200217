"""Ranking tools for a request. Only `Finder` is imported from outside, and late, since it brings numpy."""
