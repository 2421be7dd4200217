"""The limits that hold at every door."""

REQUEST_BYTES = 4 * 1024 * 1024
RESULT_BYTES = 64 * 1024 * 1024
NESTING = 100
TOOLS = 50_000
PLAN_STEPS = 50
SESSION_ID = 256
WAITING_CALLS = 1000
"""For one back end, in one server process."""
BODIES_BYTES = 64 * REQUEST_BYTES
"""The large requests that one server process has in hand at once."""
