"""Writes a count with its noun, in the singular or the plural."""


def counted(number: int, noun: str) -> str:
    """Returns words such as `1 tool` or `2 tools`, for a noun whose plural ends in an added s."""
    return f"{number} {noun}{'s' * (number != 1)}"
