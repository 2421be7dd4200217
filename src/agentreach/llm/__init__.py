"""The one client for OpenAI-compatible chat and embedding servers."""

from agentreach.llm.client import Llm, LlmError

__all__ = ["Llm", "LlmError"]
