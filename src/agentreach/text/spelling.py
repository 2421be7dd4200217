"""Whether two names were probably meant to be the same."""

import re
import unicodedata
from functools import lru_cache

_SHORTEST_WITH_TYPO = 4
_SHORTEST_WITH_TWO_TYPOS = 10


@lru_cache(4096)
def spelling(name: str) -> str:
    """Gives the name without case or separators: the same for tenant_id, tenantId and Tenant-ID[]."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def is_glob(name: str) -> bool:
    """Whether the name is a pattern that can stand for many."""
    return any(mark in name for mark in "*?[")


def is_typo(one: str, other: str) -> bool:
    """Whether the names differ only by case, separators or a slip of the keys."""
    one, other = spelling(one), spelling(other)
    length = max(len(one), len(other))
    allowed = (length >= _SHORTEST_WITH_TYPO) + (length >= _SHORTEST_WITH_TWO_TYPOS)
    # Short words that differ in one letter are usually different words, as date and rate are.
    if len(one) == len(other) == _SHORTEST_WITH_TYPO and sorted(one) != sorted(other):
        return False
    # Numbered names, such as db1 and db2, differ on purpose.
    return _within_edits(one, other, allowed) and re.findall(r"\d", one) == re.findall(r"\d", other)


def is_near_miss(one: str, other: str) -> bool:
    """Whether two argument names probably mean the same: as a typo, or as tenant, tenant_id and X-Tenant-Id do."""
    return is_typo(one, other) or _stem(one) == _stem(other)


@lru_cache(4096)
def _stem(name: str) -> str:
    return re.sub(r"(?<=..)(?:uuid|ids?)$", "", spelling(re.sub(r"^[xX][-_]", "", name)))


def _within_edits(one: str, other: str, edits: int) -> bool:
    """Whether so many insertions, deletions, substitutions or swaps of neighbours turn one text into the other."""
    if one == other:
        return True
    if not edits or abs(len(one) - len(other)) > edits:
        return False
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[:2][::-1]:
        rests.append((one[2:], other[2:]))
    return any(_within_edits(*rest, edits - 1) for rest in rests)
