"""Agents as tools, and tools that call other tools through a session of their own."""
