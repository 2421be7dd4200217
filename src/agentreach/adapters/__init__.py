"""The built-in adapters, with one module or package for each protocol.

An adapter is loaded through its entry point when a tool first names it.
"""
