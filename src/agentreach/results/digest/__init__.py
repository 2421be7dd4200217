"""Fitting a large result into a token budget, around the question that was asked."""
