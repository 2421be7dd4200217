"""Text for a person who must judge it: characters that a model or a back end reads, and they cannot see."""

import unicodedata


def visible(line: str) -> str:
    """With those characters spelt out as escapes."""
    return line if line.isascii() and line.isprintable() else "".join(map(_spelt, line))


def _spelt(character: str) -> str:
    hidden = not character.isprintable() or "VARIATION SELECTOR" in unicodedata.name(character, "")
    return ascii(character)[1:-1] if hidden else character
