"""Parts for testing programs that use Reach."""

from agentreach.testing.clock import FakeClock
from agentreach.testing.llm import Reply, ScriptedLlm
from agentreach.testing.offline import in_memory
from agentreach.testing.tools import flaky_tool, huge_tool, slow_tool

__all__ = ["FakeClock", "Reply", "ScriptedLlm", "flaky_tool", "huge_tool", "in_memory", "slow_tool"]
