"""The `websocket` adapter, which sends a request and awaits its reply over a WebSocket that stays open."""

from agentreach.adapters.websocket.adapter import WebSocketAdapter

__all__ = ["WebSocketAdapter"]
