"""The `python` source, and the tools that a program registers as functions or objects.

A function whose one parameter is a Pydantic model takes that model's fields. A function that is not async runs on a
thread, which a timeout cannot stop.

A result may hold dataclasses, Pydantic models, dates, decimals and numpy arrays. JSON has no NaN or infinity, so those
become the text `"NaN"`, `"Infinity"` or `"-Infinity"`, with a warning.

`reach.register` adds any number of specs (dicts with `name`), functions, or objects with `name`, `description` and
`execute`, and adds all of them or none. A `BlockingReach` that is left open closes when the program ends.
"""

from agentreach.adapters.python.adapter import PythonAdapter, python_tool, tool
from agentreach.adapters.python.work import Work

__all__ = ["PythonAdapter", "Work", "python_tool", "tool"]
