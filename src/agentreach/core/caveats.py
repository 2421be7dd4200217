"""Caveats: facts that change what a result means, and that everything derived from the result repeats."""

from typing import Literal

from msgspec import Struct

CaveatKind = Literal["truncated", "page", "fallback", "replayed", "hidden", "query", "backend"]
"""Why a result does not mean what it seems to.

- `truncated`: the result was cut at a limit.
- `page`: the result is one page of several.
- `fallback`: the result came from another tool, or is a fixed message.
- `replayed`: the result belongs to an earlier call, and nothing ran this time.
- `hidden`: secrets or masked values were taken out.
- `query`: a query skipped or reinterpreted rows.
- `backend`: anything else that a back end or its adapter said about the data.
"""


class Caveat(Struct, frozen=True):
    """A fact that changes what a result means.

    Attributes:
        kind: The category of the fact, for programs.
        message: The fact as a sentence, for models and people.
    """

    kind: CaveatKind
    message: str
