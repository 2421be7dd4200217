"""The limits that hold at every door."""

REQUEST_BYTES = 4 * 1024 * 1024
RESULT_BYTES = 64 * 1024 * 1024
NESTING = 100
TOOLS = 50_000
PLAN_STEPS = 50
