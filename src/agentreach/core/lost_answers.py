"""How a remote session tells the server that a call repeats one whose answer was lost on the way.

The server takes an answer for delivered once it is on the network. Only the client knows that a proxy or a broken
connection then lost it, so the client says so when the call is made again, and the server holds the repeat.
"""

from contextvars import ContextVar

HEADER = "reach-answer-lost"

answer_was_lost: ContextVar[bool] = ContextVar("answer_was_lost", default=False)
"""Whether the request that is being served has the header."""
