"""Fitting a large result to a budget, around what was asked."""
