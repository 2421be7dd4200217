"""Fits each result to the model's context, and stores the whole result for later calls to read or refer to.

`service` is the entry point. `stage` and `view` write the text that the model reads, `digest` shortens a large result
around the question, `store` keeps results, and `query` selects parts of them.
"""
