"""The names of the built-in tools, for the packages that must know them but lie below `builtin_tools`."""

FIND = "find_tools"
DESCRIBE = "describe_tool"
CALL = "call_tool"
CALL_READ = "call_read_tool"
CALL_WRITE = "call_write_tool"
READ = "read_result"
RUN_PLAN = "run_plan"
RUN_CODE = "run_code"
TASK = "get_task"
ASK = "ask"

GATEWAY = (FIND, DESCRIBE, CALL, CALL_READ, CALL_WRITE, READ, RUN_PLAN, TASK)
"""What a model sees, in this order, in place of a catalogue that is too large to list."""

BUILT_IN = frozenset((*GATEWAY, RUN_CODE, ASK))
"""A registered tool with one of these names is shown to models under another name."""

LOOKUPS = (FIND, DESCRIBE, READ)
"""These reach no back end. They are in the audit, but no figure or metric counts them as calls."""

READS = (*LOOKUPS, CALL_READ, TASK)
"""These change nothing, whatever their arguments."""
