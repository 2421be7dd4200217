"""Finds the values in a sentence, and weighs and reads each value for an argument.

A mention is a part of a sentence that looks like a value, whatever the tool. Its label is the words around it that tie
it to one argument, as in "order A1", "3 tickets" or "纬度是 34".
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from agentreach.ask.slots import Slot
from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.text.contacts import find_emails, find_phones
from agentreach.text.dates import find_dates, find_datetimes, find_times, read_date, read_datetime, read_time
from agentreach.text.numbers import NUMERAL_IN_PROSE, find_amounts, read_amount, read_count
from agentreach.text.reading import Locale, Span, compiled, narrow, spans
from agentreach.text.words import in_english, spaced

_URL = r"https?://[!#-;=?-~]*[\w/=#]"
_PATH = (
    r"(?<![\w/.-])(?:(?:~|\.{1,2})?/[\w.-]+|[a-z]:\\[\w.-]+|[\w-]+(?:[/.][\w-]+)*\.[a-z]\w{1,4}\b)"
    r"(?:[/\\][\w.-]+)*/?(?<!\.)"
)
_CODE = r"(?<![\w./-])(?=[\w./-]{0,64}\d)\w+(?:[-./]\w+)*"
_ALONE, _ENDS = r"(?<![\w.])(?<!\w[-/])(?<!\d,)", r"(?!\w|[-./]\w)"
_NUMBER = rf"{_ALONE}{NUMERAL_IN_PROSE}(?: ?(?:thousand|million|billion|千(?![瓦克米卡])|[万亿]))?{_ENDS}(?!,\d{{3}})"
_MEASURE = rf"{_ALONE}{NUMERAL_IN_PROSE}(?:[a-z]{{1,2}}|(?:-[a-z]+)+){_ENDS}"
"""A number to one argument, as in "5kg" or "7-day", and a code to another, as in "12A"."""
_NUMBER_WORD = (
    r"\b(?:two|three|four|five|six|seven|eight|nine|ten)\b(?![- ](?:hundred|thousand|million))(?<!ty-...)"
    r"|(?<![第周期])[一二两三四五六七八九十百千万零]+(?=[个位张件台人天次份条名本间晚岁年])(?<!(?<![十百千万零])一)"
    r"|(?<=前)[一二两三四五六七八九十百]+(?=的)"
)
_QUOTED = re.compile(
    r"\"([^\"]+)\"|“([^“”]+)”|‘([^‘’]+)’|「([^「」]+)」|《([^《》]+)》|`([^`]+)`|(?<![a-zA-Z])'([^']+)'(?![a-z])"
)
_CAPITALISED = r"(?!(?:I|IDs?|UUID|URL|SKU|OK)\b)[A-Z][\wÀ-ɏ&-]*"
_NAME = rf"(?<![\w'°])(?-i:{_CAPITALISED}(?: (?:of |de )?{_CAPITALISED})*(?:, [A-Z]{{2}}\b)?)"
_OPENER = r"(?:In|At|For|From|To|Is|Does|Find|Get|Show|Tell|Ask|Call|Email|Play|Check|Search|Visit) "


class Mention(NamedTuple):
    """A part of a sentence that looks like a value of some kind, such as a date or a code."""

    start: int
    end: int
    text: str
    kind: str

    def overlaps(self, other: "Mention") -> bool:
        """Returns whether two mentions share any character."""
        return self.start < other.end and other.start < self.end


def _names(sentence: str) -> list[Span]:
    """Finds capitalised words. At the start of a sentence they count only after an opener such as "Find"."""
    found = []
    for start, end, text in spans(_NAME, sentence):
        if re.search(r"(^|[.!?]\s)\s*$", sentence[max(0, start - 4) : start]) and not text.isupper():
            if not (opener := re.match(_OPENER, text)):
                continue
            start += opener.end()
        found.append(Span(start, end, sentence[start:end]))
    return found


_FINDERS: dict[str, Callable[[str], list[Span]]] = {
    "url": partial(spans, _URL),
    "email": find_emails,
    "date": find_dates,
    "time": find_times,
    "phone": find_phones,
    "amount": find_amounts,
    "path": partial(spans, _PATH),
    "measure": partial(spans, _MEASURE),
    "number": partial(spans, f"{_NUMBER}|{_NUMBER_WORD}"),
    "code": partial(spans, _CODE),
    "name": _names,
}


def mentions(sentence: str) -> list[Mention]:
    """Finds the mentions in a sentence, in order. Only moments and quotations overlap other mentions."""
    found: list[Mention] = []
    rest = sentence
    for kind, find in _FINDERS.items():
        for start, end, text in find(rest):
            found.append(Mention(start, end, text, kind))
            rest = rest[:start] + "\0" * (end - start) + rest[end:]
    found += [Mention(*span, "date-time") for span in find_datetimes(sentence)]
    found += [Mention(*match.span(), match[match.lastindex or 0], "quoted") for match in _QUOTED.finditer(sentence)]
    return sorted(found)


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
_STARTS, _LABEL_ENDS = (
    {"from", "since", "between", "after", "从", "自"},
    {"to", "until", "till", "before", "到", "至", "去"},
)
_CUES = [
    (r"\b(start\w*|from|begin\w*|origin|source|since|depart\w*|min\w*|sender)\b", _STARTS),
    (r"\b(end\w*|to|destination|target|until|arriv\w*|max\w*|recipient)\b", _LABEL_ENDS | {"into", "给", "成"}),
    (r"\b(limit|top|count|results)\b", {"top", "first", "last", "latest", "前"}),
    (r"\b(name|title)$", {"named", "called", "titled", "叫", "名为"}),
    (r"^(message|text|body|content)$", {"saying", "内容"}),
    (r"^(quantity|qty)$", {"unit", "piece", "item", "件", "数量"}),
]
_PLACE_CUES = {"in", "near", "at", "在"}
_NO_NOUN = _FILLERS | _STARTS | _LABEL_ENDS | _PLACE_CUES
_NEGATION = r"(\b(not|non|except|without|(other|rather) than)|n't|不[是要含]?|非|未|除了)[ -]?(the |an? )?$"
_STATED = r"\s*(?:[:=]|(?<= )(?:is|should be) |设[置定]?为|是(?!否|多少|什么|哪|谁|不是)|为(?!什么))\s*:?\s*"
_PHRASE = r"(?! ?(?:not|unknown|missing|wrong)\b)((?:(?! and | with | but |[,;!?。\n]|\.(?:\s|$)| \w+[:=]).)+)"
_PROSE = r"(?![\"“])((?:(?!\n\w+:)[\s\S])+)"
_SOUGHT = (
    r"(?:\b(?:search|look)\b[\w ]{0,40}? for |\babout |关于|搜索(?!(?:一下)?关于)(?:一下)?+)"
    r"((?:(?![\"“,;!?。的]|\.(?:\s|$)).)+)"
)


def words(text: str) -> list[str]:
    """Returns a text's Latin words without their plural, its numbers, and its Chinese characters."""
    found = re.findall(r"[a-z]+|\d+|[一-鿿]", spaced(text).lower())
    return [word.removesuffix("s") if len(word) > 3 else word for word in found]


def chinese_pairs(text: str) -> set[str]:
    """Returns every pair of neighbouring Chinese characters in a text."""
    return set(re.findall(r"(?=([一-鿿]{2}))", text))


def _terms(text: str) -> set[str]:
    return {word for word in words(text) if word.isascii() and word.isalpha()} - _FILLERS | chinese_pairs(text)


def _gist(slot: Slot) -> str:
    """Returns a slot's description, up to its examples and remarks."""
    return re.split(r"[(（,，.。:：]|such as", slot.description, maxsplit=1)[0]


class Labels:
    """Measures how strongly the words of one sentence tie each mention to each slot."""

    def __init__(self, slots: Sequence[Slot], sentence: str) -> None:
        self._sentence = sentence
        self._weights = {slot: self._own_weights(slot) for slot in slots}
        self._shared = Counter(term for weights in self._weights.values() for term in weights)

    def strength(self, slot: Slot, mention: Mention, others: Sequence[Mention]) -> float:
        """Returns about 1 if the slot's own name is beside the value, and 0 if no word nearby suggests the slot."""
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
        """Yields free text that is stated to be this argument, as in "city: San José" or "公司名称是明华"."""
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
        """Returns whether a word such as "not" or "except" comes just before a mention."""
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
    """Weights words, and Chinese pairs with their English, by their nearness. The nearest come last."""
    close, found = 1.0, []
    for at, word in enumerate(outwards):
        if word not in _NO_NOUN or close == 1:
            found.append((word, close))
        if not word.isascii() and (pair := outwards[at : at + 2]):
            term = "".join(pair[::-1] if backwards else pair)
            found += [(meaning, close) for meaning in (term, *(in_english(term) if len(term) == 2 else ()))]
        close *= _FADING.get(word, 0.5 if word.isascii() else 0.75)
    return reversed(found)


_WORDS = {"quoted", "phrase", "name"}
_FITTING: dict[str | None, set[str]] = {
    "number": {"number", "amount", "measure"},
    "prose": {"quoted", "phrase"},
    "id": {"code", "measure", "number", "phone", "quoted", "phrase", "name"},
    "phone": {"phone", "number"},
    "time": {"time", "date-time"},
    "path": {"path", "quoted", "phrase"},
    "place": _WORDS,
    "query": {"quoted", "phrase"},
    "text": {*_WORDS, "code", "measure", "number", "path", "email", "phone", "url"},
}
TRUTHS = dict.fromkeys(["true", "yes", "是", "要", "需要"], True) | dict.fromkeys(
    ["false", "no", "否", "不", "不要", "不需要"], False
)


def value_for(slot: Slot, mention: Mention, locale: Locale) -> Json | None:
    """Reads a mention as a slot's value. Returns None if the mention does not fit, or has several meanings."""
    if mention.kind not in _FITTING.get(slot.kind, {slot.kind}):
        return None
    try:
        value = _read(slot, mention, locale)
    except ValueError:
        return None
    return value if value is not None and slot.admits(value) else None


def read_number(text: str) -> Decimal:
    """Reads a number from a mention, and ignores a unit after it, as in "5kg"."""
    text = re.sub(r"(?i)(?<=\d)(?!k$)[a-z-]+$", "", text)
    return Decimal(read_count(text)) if text.isalpha() and text.isascii() else read_amount(text).value


def _read(slot: Slot, mention: Mention, locale: Locale) -> Json | None:
    text = mention.text if mention.kind in _WORDS else narrow(mention.text)
    match slot.kind, mention.kind:
        case "number", _:
            number = read_number(text)
            if number == number.to_integral_value() and slot.schema.get("type") != "string":
                return int(number)
            return {"string": str(number), "number": codec.exact_number(str(number))}.get(slot.schema.get("type", ""))
        case "boolean", _:
            return TRUTHS[text.lower()]
        case "date", _:
            # A tool that wants its dates in another order gets only what the user wrote that way.
            if re.search(r"(mm|dd)[-/.](mm|dd)[-/.]yy|yyyy[/.]?mm", slot.description.lower()):
                return text if re.fullmatch(r"[\d/.-]+", text) else None
            return read_date(text, locale.now.date()).isoformat()
        case _, "date-time":
            return text if re.match(r"\d{4}-\d\d-\d\d[ T]\d\d:", text) else read_datetime(text, locale.now).isoformat()
        case "time", _:
            return read_time(text).isoformat("seconds" if "format" in slot.schema else "minutes")
        case "phone", "number":
            return text if text.isdigit() and len(text) >= 7 else None
        case _, "number":
            return text if re.fullmatch(r"[\d.]+", text) else None
        case "id", "measure":
            return None if re.search(r"\d(st|nd|rd|th)$|-[a-z]", text) else text
        case "id", "name" | "phrase":
            return text if re.fullmatch(r"[A-Z_-]+" if mention.kind == "name" else r"[!-~]+", text) else None
    return text
