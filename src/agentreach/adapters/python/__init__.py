"""Tools that are Python functions or objects."""

from agentreach.adapters.python.adapter import PythonAdapter, python_tool, tool

__all__ = ["PythonAdapter", "python_tool", "tool"]
