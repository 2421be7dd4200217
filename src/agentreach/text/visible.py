"""Reveals hidden characters, so that a person who judges a text sees all that a model or a back end would read."""

import unicodedata


def visible(line: str) -> str:
    """Returns a line with its invisible characters written as escapes."""
    return line if line.isascii() and line.isprintable() else "".join(map(_spelt, line))


def _spelt(character: str) -> str:
    hidden = not character.isprintable() or "VARIATION SELECTOR" in unicodedata.name(character, "")
    return ascii(character)[1:-1] if hidden else character
