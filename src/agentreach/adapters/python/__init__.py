"""The `python` source, and the tools that a program registers as functions or objects."""

from agentreach.adapters.python.adapter import PythonAdapter, python_tool, tool
from agentreach.adapters.python.work import Work

__all__ = ["PythonAdapter", "Work", "python_tool", "tool"]
