"""The audit log, which records every call and every change by an operator.

`stage` writes the records, and `reader` reads them. `exports` and `webhook` send them elsewhere, and `retention`
deletes the old records.
"""
