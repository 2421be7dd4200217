"""Fits a large result into a token budget, keeping the parts that bear on the question that was asked.

`shape` is the entry point. It sends JSON to `data`, and prose and logs to `text`. Both offer candidate lines with
priorities to a `Layout`, which writes out the best that fit.
"""
