"""The request guard, which holds a call that cannot be traced to what the user asked for.

`stage` applies the two rules. `requests` works out which tools the user's messages ask for, and `evidence` where in the
session's results each address has appeared.
"""
