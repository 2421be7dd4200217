"""A downloaded file."""

from msgspec import Struct


class File(Struct, frozen=True, omit_defaults=True):
    """The file that a result was read from.

    Attributes:
        name: The name that the server gave it, or else the end of its URL.
        media_type: Its type, without parameters.
        size: Its length in bytes.
        is_attachment: Whether the server offered it as a file, or it is not text.
        base64: Its bytes, if the result does not give them back exactly, as with parsed JSON or a text in Latin-1.
    """

    name: str
    media_type: str
    size: int
    is_attachment: bool = False
    base64: str | None = None
