"""Puts a tool's image into a form that every model vendor takes. One refused image fails a whole conversation.

PNG, JPEG, WebP, GIF and BMP results are images in the tool result, or for Chat Completions and Gemini, in a user
message after it. One past 2,000 pixels or 5 MB is scaled down or compressed. For a text-only model, pass `images=False`
to `respond`, `reach_tools` or `ReachToolset`, and it gets a line that names them. Other attachments are always named in
such a line, and `outcome.media` has them all.
"""

import base64
from dataclasses import dataclass
from io import BytesIO

_ACCEPTED = {"PNG": "image/png", "JPEG": "image/jpeg", "WEBP": "image/webp"}
_READ = (*_ACCEPTED, "GIF", "BMP")
_LONGEST_SIDE = 2000
"""Anthropic's limit in pixels, once a conversation has more than 20 images. For fewer, the limit is 8,000."""
_MOST_BYTES = 3_750_000
"""This many bytes are 5 MB in base64, which is Anthropic's limit."""
_MOST_PIXELS = 50_000_000
"""A small file can hold an image that would fill the memory."""


@dataclass(frozen=True)
class Image:
    """An image from a tool's result, with its media type."""

    type: str
    base64: str
    note: str = ""
    """What the model should know about how the image was changed."""

    @property
    def url(self) -> str:
        """The image as a data URL."""
        return f"data:{self.type};base64,{self.base64}"


def fitted(encoded: str) -> Image | None:
    """Returns an image within the vendors' limits, or None if it cannot be read. This blocks.

    The type is read from the content, because vendors also refuse an image whose label is wrong.
    """
    import PIL.Image
    import PIL.ImageOps

    try:
        content = base64.b64decode(encoded)
        source = PIL.Image.open(BytesIO(content), formats=_READ)
        if source.width * source.height > _MOST_PIXELS:
            return None
        source.load()
        if source.format in _ACCEPTED and max(source.size) <= _LONGEST_SIDE and len(content) <= _MOST_BYTES:
            return Image(_ACCEPTED[source.format], base64.b64encode(content).decode())
        picture = PIL.ImageOps.exif_transpose(source).convert("RGBA")
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
        return None
    width, height = picture.size
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    scaled = f"[An image of {width}x{height} pixels is shown at {picture.width}x{picture.height}.]"
    note = scaled if picture.size != (width, height) else ""
    opaque = PIL.Image.alpha_composite(PIL.Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
    for kind in ("PNG", "JPEG"):
        opaque.save(file := BytesIO(), kind)
        if file.tell() <= _MOST_BYTES:
            return Image(_ACCEPTED[kind], base64.b64encode(file.getvalue()).decode(), note)
    return None
