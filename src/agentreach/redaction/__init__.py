"""Keeps secrets and masked values out of what the model sees and what the audit log stores.

A secret is a known value, such as an API key, and is replaced with `[redacted]`. A mask names fields or patterns, whose
values are replaced with `[masked]`. Start with `stage`, which applies both.
"""
