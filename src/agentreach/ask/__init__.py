"""Turning a sentence into a tool call or a plan."""
