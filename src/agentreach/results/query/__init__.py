"""Selecting part of a stored result."""
