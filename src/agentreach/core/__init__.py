"""The vocabulary that every package shares, such as calls, tools, outcomes and errors. It imports no other package."""

from agentreach.core.native import load_http_library

load_http_library()
