"""Agents as tools, and tools that call other tools."""
