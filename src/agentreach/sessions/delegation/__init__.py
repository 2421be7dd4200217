"""Agents as tools: their briefs, and the sessions that they and plain tools are lent."""
