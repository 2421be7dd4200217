"""The built-in tools that look something up and reach no back end."""

FIND, DESCRIBE, READ = "find_tools", "describe_tool", "read_result"

LOOKUPS = (FIND, DESCRIBE, READ)
"""They are in the audit, but no figure or metric counts them as calls."""
