"""How strongly the words around a value tie it to one argument: "order A1", "3 tickets", "纬度是 34"."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from agentreach.core.readings.text import compiled
from agentreach.routing.filling.mentions import Mention
from agentreach.routing.filling.slots import Slot
from agentreach.routing.terms import in_english, spaced

_REACH = 30
_CLAUSE_END = r"[,;!?。、\n]|\.(?!\d)| and |并且"
_FILLERS = frozenset(
    re.findall(
        r"\w+",
        "a an the is are was be being as of with for my our its this that to in on at by and or which you want "
        "should set specify from about such 的 是 为 了 在 和 及 或 个 号",
    )
)
_FADING = {
    **dict.fromkeys([*_FILLERS, "no", "number", "id"], 0.95),
    **dict.fromkeys(["from", "in", "on", "at", "by", "for", "about"], 0.6),
}
"""How much of a label's strength is left beyond each word."""
_STARTS, _ENDS = {"from", "since", "between", "after", "从", "自"}, {"to", "until", "till", "before", "到", "至", "去"}
_CUES = [
    (r"\b(start\w*|from|begin\w*|origin|source|since|depart\w*|min\w*|sender)\b", _STARTS),
    (r"\b(end\w*|to|destination|target|until|arriv\w*|max\w*|recipient)\b", _ENDS | {"into", "给", "成"}),
    (r"\b(limit|top|count|results)\b", {"top", "first", "last", "latest", "前"}),
    (r"\b(name|title)$", {"named", "called", "titled", "叫", "名为"}),
    (r"^(message|text|body|content)$", {"saying", "内容"}),
    (r"^(quantity|qty)$", {"unit", "piece", "item", "件", "数量"}),
]
_PLACE_CUES = {"in", "near", "at", "在"}
_NO_NOUN = _FILLERS | _STARTS | _ENDS | _PLACE_CUES
_NEGATION = r"(\b(not|non|except|without|(other|rather) than)|n't|不[是要含]?|非|未|除了)[ -]?(the |an? )?$"
_STATED = r"\s*(?:[:=]|(?<= )(?:is|should be) |设[置定]?为|是(?!否|多少|什么|哪|谁|不是)|为(?!什么))\s*:?\s*"
_PHRASE = r"(?! ?(?:not|unknown|missing|wrong)\b)((?:(?! and | with | but |[,;!?。\n]|\.(?:\s|$)| \w+[:=]).)+)"
_PROSE = r"(?![\"“])((?:(?!\n\w+:)[\s\S])+)"
_SOUGHT = (
    r"(?:\b(?:search|look)\b[\w ]{0,40}? for |\babout |关于|搜索(?!(?:一下)?关于)(?:一下)?+)"
    r"((?:(?![\"“,;!?。的]|\.(?:\s|$)).)+)"
)


def words(text: str) -> list[str]:
    """Latin words without their plural, and Chinese characters."""
    found = re.findall(r"[a-z]+|\d+|[一-鿿]", spaced(text).lower())
    return [word.removesuffix("s") if len(word) > 3 else word for word in found]


def chinese_pairs(text: str) -> set[str]:
    return set(re.findall(r"(?=([一-鿿]{2}))", text))


def _terms(text: str) -> set[str]:
    return {word for word in words(text) if word.isascii() and word.isalpha()} - _FILLERS | chinese_pairs(text)


def _gist(slot: Slot) -> str:
    """The description before its examples and remarks."""
    return re.split(r"[(（,，.。:：]|such as", slot.description, maxsplit=1)[0]


class Labels:
    def __init__(self, slots: Sequence[Slot], sentence: str) -> None:
        self._sentence = sentence
        self._weights = {slot: self._own_weights(slot) for slot in slots}
        self._shared = Counter(term for weights in self._weights.values() for term in weights)

    def strength(self, slot: Slot, mention: Mention, others: Sequence[Mention]) -> float:
        """About 1 where the argument's own name stands beside the value, and 0 where nothing near speaks of it."""
        start = max([mention.start - _REACH, 0, *(other.end for other in others if other.end <= mention.start)])
        end = min([mention.end + _REACH, *(other.start for other in others if other.start >= mention.end)])
        before = re.split(_CLAUSE_END, self._sentence[start : mention.start])[-1]
        after = re.split(_CLAUSE_END, self._sentence[mention.end : end])[0]
        weights = self._weights[slot]
        near = dict(_nearness(words(before)[::-1], backwards=True))
        # What follows a value is its unit or its noun, as in "3 tickets", but follows an id only by chance.
        if slot.kind != "id":
            near = {term: 0.9 * close for term, close in _nearness(words(after)[:2]) if term not in _NO_NOUN} | near
        return sum(close * weights[term] / self._shared[term] for term, close in near.items() if term in weights)

    def phrases(self, slot: Slot) -> Iterator[Mention]:
        """Free text that is said outright to be this argument: "city: San José", "公司名称是明华"."""
        names = ["[ _]?".join(map(re.escape, slot.name.split())) + (r"\b" if slot.name.isascii() else "")]
        if chinese := re.search(r"[一-鿿]{2}$", _gist(slot)):
            names.append(chinese[0])
        # "My order id is lost" gives no id.
        stated = r"\s*[:=]\s*" if slot.kind == "id" else _STATED
        value = _PROSE if slot.kind == "prose" else _PHRASE
        patterns = [rf"(?<![a-z])(?<!which )(?<!what )(?:{'|'.join(names)}){stated}{value}"]
        if slot.kind == "query" and not re.search('["“]', self._sentence):
            patterns.append(_SOUGHT)
        for pattern in patterns:
            for match in re.finditer(pattern, self._sentence, re.IGNORECASE | re.ASCII):
                yield Mention(*match.span(1), match[1].strip(), "phrase")

    def negated(self, mention: Mention) -> bool:
        before = self._sentence[max(0, mention.start - _REACH) : mention.start]
        return bool(compiled(_NEGATION).search(before))

    @staticmethod
    def _own_weights(slot: Slot) -> dict[str, float]:
        weights = dict.fromkeys(_terms(f"{_gist(slot)} {' '.join(slot.path[:-1])}"), 0.5)
        cues = [cues for sign, cues in _CUES if re.search(sign, slot.name)]
        for own in (*cues, _PLACE_CUES if slot.kind == "place" else (), _terms(slot.name)):
            weights |= dict.fromkeys(own, 1.0)
        return weights


def _nearness(outwards: list[str], *, backwards: bool = False) -> Iterator[tuple[str, float]]:
    """Words, and pairs of Chinese characters with their English, weighted by nearness. The nearest come last."""
    close, found = 1.0, []
    for at, word in enumerate(outwards):
        if word not in _NO_NOUN or close == 1:
            found.append((word, close))
        if not word.isascii() and (pair := outwards[at : at + 2]):
            term = "".join(pair[::-1] if backwards else pair)
            found += [(meaning, close) for meaning in (term, *(in_english(term) if len(term) == 2 else ()))]
        close *= _FADING.get(word, 0.5 if word.isascii() else 0.75)
    return reversed(found)
