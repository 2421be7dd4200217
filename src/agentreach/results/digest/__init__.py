"""Fits a large result into a token budget, keeping the parts that bear on the question that was asked.

`shape` is the entry point. It sends JSON to `data`, and prose and logs to `text`. Both offer candidate lines with
priorities to a `Layout`, which writes out the best that fit.

Extremes, counts and oddities are offered however the question is worded, and get more room for the fields that it
names.

Without an intent, a list or table of over five times the budget gets a preview of 500 tokens, which is enough to write
a query. A budget that is set on the call, on the tool or in `results` is used in full.

Code is known by its lines, or by a file name among the call's arguments. An object that is mostly one text, such as a
file with its path, is shown as its other fields and then that text. Images and other media are never cut.

Each record stands after its path. `…` and `<of 1349 characters>` stand outside the quotes of a text that is shown in
part. Words match whatever their case or accents. The fields that a tool's `output` requires come first. `keep` and
`drop` match at any depth, and the view names what they left out.
"""
