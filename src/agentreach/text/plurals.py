"""Writes a count with its noun, in the singular or the plural."""

from decimal import Decimal


def counted(number: float | Decimal, noun: str, plural: str = "", *, commas: bool = False) -> str:
    """Returns words such as `1 tool` or `2 tools`.

    Args:
        number: The count.
        noun: The singular.
        plural: The plural, if it is not the singular with an added s.
        commas: Whether to separate thousands. A view of a result leaves them out, since they cost tokens.
    """
    return f"{number:{',' * commas}} {noun if number == 1 else plural or noun + 's'}"
