"""Tools that are Python functions or objects."""

from agentreach.adapters.python.adapter import PythonAdapter, python_tool, tool
from agentreach.adapters.python.work import Work

__all__ = ["PythonAdapter", "Work", "python_tool", "tool"]
