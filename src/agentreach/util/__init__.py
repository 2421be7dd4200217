"""Helpers for JSON, HTTP and threads that several features share."""
