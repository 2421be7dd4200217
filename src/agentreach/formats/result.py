"""Reduces an outcome to the text and images that a model of any vendor can be shown."""

from dataclasses import dataclass
from typing import Self

from agentreach.core.outcome import Outcome, embedded_text

_IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/webp"})
"""The types that every vendor takes. An image of any other type would fail the whole request."""


@dataclass(frozen=True)
class Image:
    """An image from a tool's result, with its media type."""

    type: str
    base64: str

    @property
    def url(self) -> str:
        """The image as a data URL."""
        return f"data:{self.type};base64,{self.base64}"


@dataclass(frozen=True)
class Result:
    """What a model is shown of one outcome."""

    text: str
    images: list[Image]
    failed: bool

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        """Converts an outcome. An attachment that models cannot take is named in the text instead."""
        lines, images = [outcome.text], []
        for block in outcome.media:
            if block["type"] == "image" and block.get("mimeType") in _IMAGE_TYPES:
                images.append(Image(block["mimeType"], block["data"]))
            elif embedded_text(block) is None:
                about = block.get("resource", block)
                name = " ".join(str(about[key]) for key in ("mimeType", "uri") if about.get(key)) or block["type"]
                lines.append(f"[An attachment that you cannot be shown: {name}]")
        # Anthropic refuses an empty text block.
        return cls("\n".join(filter(None, lines)) or "(no output)", images, outcome.status == "error")
