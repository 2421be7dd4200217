"""The vocabulary that every package shares. Nothing here imports another package of ours."""

from agentreach.core.native import load_http_library

load_http_library()
