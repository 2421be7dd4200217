"""A request and its reply, over a WebSocket that stays open."""

from agentreach.adapters.websocket.adapter import WebSocketAdapter

__all__ = ["WebSocketAdapter"]
