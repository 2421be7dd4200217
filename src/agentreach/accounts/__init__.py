"""Each user's own accounts at back ends: connecting them, refreshing their tokens, and `needs_auth`.

`service` is the entry point, `consent` is the flow in the browser, `refresh` renews tokens, and `table` stores.
"""
