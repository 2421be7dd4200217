"""Replies to a question about missing arguments."""

import re
from collections.abc import Collection, Mapping

from agentreach.core.codec import JsonObject
from agentreach.core.readings.text import compiled
from agentreach.routing.filling.extraction import Extracted
from agentreach.routing.filling.labels import words
from agentreach.routing.filling.slots import slots
from agentreach.routing.filling.values import TRUTHS

_LEAD_IN = r"^\s*(?:(?:it'?s|it is|that'?s|use|in|for)\s+|就?是(?=.))?|[\s.!。！]*$"
_GIVING_UP = r"\W*(never ?mind|forget (it|that)|算了|不用了)[\s.!。！吧]*"
_NO_ANSWER = (
    r"[?？吗呢]|什么|怎么|多少|哪|不知道|不清楚|不记得|忘了|^(请|帮|查|我[想要]|谢谢|好的)"
    r"|^(what|who|when|where|why|how|which|can|could|please|show|list|get|find|tell|give|check|i|no|not|yes|ok|okay"
    r"|thanks?|sorry|hello|hi|help|wait)\b"
)
_LONGEST_NAME = 6


def gives_up(text: str) -> bool:
    return bool(compiled(_GIVING_UP).fullmatch(text))


def awaits_prose(awaited: Mapping[str, JsonObject]) -> bool:
    return any(slot.kind == "prose" for slot in slots({"properties": awaited}, {}))


def bare_answer(
    text: str, schema: JsonObject, awaited: Collection[str], found: Extracted, topics: str
) -> JsonObject | None:
    """The whole reply as the one awaited value, where it can be nothing else: "Paris", "yes".

    A reply that is mostly words of `topics` is a request, repeated or new.
    """
    slot = next((slot for slot in slots(schema, {}) if [".".join(slot.path)] == list(awaited)), None)
    if slot is None:
        return None
    own = set(words(text)) - set(words(slot.name))
    shared = len(own & set(words(topics))) / max(len(own), 1)
    if slot.kind != "boolean" and shared >= (1 if slot.kind == "prose" else 0.5):
        return None
    if slot.kind == "prose":
        said = re.sub(rf"(?i)^{re.escape(slot.path[-1])} *[:：=] *", "", text.strip())
        return slot.holding(re.sub(r'^["“]([^"“]*)["”]$', r"\1", said))
    if found.labelled or (found.used and (slot.kind == "id" or slot.many or found.used[0].kind == "quoted")):
        return None
    said = compiled(_LEAD_IN).sub("", text)
    value: object = said
    if slot.kind == "boolean":
        value = TRUTHS.get(said.lower())
    elif (
        slot.kind not in ("text", "place", "query", "path", "id")
        or not 0 < len(words(said)) <= _LONGEST_NAME
        or compiled(_NO_ANSWER).search(said)
        or (slot.kind == "id" and not re.fullmatch(r"[!-~]+", said))
    ):
        return None
    return slot.holding([value] if slot.many else value) if value is not None and slot.admits(value) else None


def only_values(text: str, found: Extracted, awaited: Mapping[str, JsonObject]) -> bool:
    """Whether the reply says little but its values and what they are, and so asks for nothing new."""
    about = " ".join(f"{path} {schema.get('description', '')}" for path, schema in awaited.items())
    rest = "".join(" " if any(m.start <= at < m.end for m in found.used) else letter for at, letter in enumerate(text))
    return bool(found.used) and not set(words(rest)) - set(words(f"{about} it's is the my and number id 是为我的号码"))
