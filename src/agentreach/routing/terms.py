"""Text as search terms: English stems, the words inside identifiers, and Chinese characters with their pairs."""

import re
import unicodedata
from functools import lru_cache

import Stemmer

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_RUN = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[A-Za-z]{2})(?=\d)|(?<=\d)(?=[A-Za-z]{2})")
_FILLER = frozenset(
    """a about also am an and any are as at be been being but by can could d did do does for from had has have he her
    here him his how i if in into is it its just ll m may me might my of on or our please re s shall she should so some
    such t than that the their them then there these they this those to us ve very was we were what when where which
    who whom why will with would you your want need like help know tell hi hello hey thanks
    的 了 吗 呢 吧 啊 我 你 您 他 她 它 们 是 在 和 与 或 请 帮 想 要 能 一 个 下 些 这 那 有 把 给""".split()  # noqa: SIM905
)


def spaced(name: str) -> str:
    """An identifier as words: `getHTTPStatus_v2` is `get HTTP Status v2`."""
    return " ".join(_HUMP.sub(" ", re.sub(r"[\W_]+", " ", name)).split())


def terms(text: str) -> list[str]:
    found: list[str] = []
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFKC", text)):
        if word:
            found += _stems(word)
        else:
            found += (character for character in unspaced if character not in _FILLER)
            found += (unspaced[at : at + 2] for at in range(len(unspaced) - 1))
    return found


@lru_cache(maxsize=16_384)
def _stems(word: str) -> tuple[str, ...]:
    """`GitHub` is found by `git`, `hub` and `github`."""
    words = dict.fromkeys([*_HUMP.sub(" ", word).casefold().split(), word.casefold()])
    # A stemmer may not be shared between threads.
    return tuple(Stemmer.Stemmer("english", 0).stemWords([word for word in words if word not in _FILLER]))
