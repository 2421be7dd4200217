"""Finds the right tool from a sentence.

`router` is the entry point. `search` ranks the tools, `embedding` turns text into vectors, and `learning` records which
tools past requests meant.
"""
