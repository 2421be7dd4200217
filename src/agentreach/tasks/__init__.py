"""Calls that run on after their caller has stopped waiting."""
