"""Reduces an outcome to the text and images that a model of any vendor can be shown."""

from dataclasses import dataclass
from typing import Self

from agentreach.core.outcome import Outcome, embedded_text
from agentreach.formats.images import Image, fitted
from agentreach.util.threads import run_in_thread


@dataclass(frozen=True)
class Result:
    """What a model is shown of one outcome."""

    text: str
    images: list[Image]
    failed: bool

    @classmethod
    async def of(cls, outcome: Outcome, images: bool) -> Self:
        """Converts an outcome. An attachment that the model cannot take is named in the text instead.

        Args:
            outcome: The outcome of a call.
            images: Whether the model takes images.
        """
        lines, shown = [outcome.text], []
        for block in outcome.media:
            if block["type"] == "image" and images and (image := await run_in_thread(fitted, block["data"])):
                shown.append(image)
                lines.append(image.note)
            elif embedded_text(block) is None:
                about = block.get("resource", block)
                name = " ".join(str(about[key]) for key in ("mimeType", "uri") if about.get(key)) or block["type"]
                lines.append(f"[An attachment that you cannot be shown: {name}]")
        # Anthropic refuses an empty text block.
        return cls("\n".join(filter(None, lines)) or "(no output)", shown, outcome.status == "error")
