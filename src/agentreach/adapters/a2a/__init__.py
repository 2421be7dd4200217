"""The `a2a` source, which offers the skills of a remote agent that speaks A2A 1.0."""

from agentreach.adapters.a2a.adapter import A2aAdapter

__all__ = ["A2aAdapter"]
