"""Keeping secrets and masked values out of results and records."""
