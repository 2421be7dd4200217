"""Selects part of a stored result, by path, search, filter, group, aggregate and sort.

`options` defines a query and `select` runs it.
"""
