"""Extracts arguments by rules, from a request or from the reply to a question about missing arguments.

A value is taken only if the sentence leaves no doubt about which argument the value belongs to.

An id or code is recognised by its `pattern`, or by a name such as `order_id` or `sku`. An enum is recognised
by its values, and a number or a list by its type, as in `two adults`, `三百五十元` or `A1, A2 and A3`. A date,
time, email address, phone number, URL or path is recognised by its `format` or name. Other text is recognised
by quotes, capitals, an example in its description, or the form `name: value`.

Relative dates use the `timezone` in the session's context, or UTC. What could be read two ways (`03/04/2026`, or
`A1 and A2` for one id) is asked for. A warning lists values that no argument took. Rules do not fill lists of objects,
convert units, or spot unquoted Chinese names, and an optional argument that is only implied stays unset: use an LLM for
those.

Rules take the tool that search is confident of. Unless `routing.confidence` is set, they also take one that leads
clearly, if the sentence gives all its required arguments and no value is left over.

They fill an argument when the sentence labels the value with words from the argument's name or description, or when
only one value and one argument can fit each other. They work in English and Chinese.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from agentreach.ask.mentions import TRUTHS, Labels, Mention, mentions, value_for, words
from agentreach.ask.slots import Slot, merged, slots
from agentreach.core.codec import Json, JsonObject
from agentreach.text.reading import Locale, compiled, narrow
from agentreach.text.words import spaced


def choices(slot: Slot, text: str) -> Iterator[tuple[Mention, Json]]:
    """Yields the places in a text that name one of a slot's enum values or examples, each with that value."""
    taken: list[Mention] = []
    lowered = text.lower()
    for value in sorted(_allowed_values(slot), key=lambda value: -len(str(value))):
        parts = spaced(str(value)).lower().split() if str(value).replace("_", "").isalnum() else [str(value).lower()]
        if not isinstance(value, str | int | float) or not parts or parts[0] not in lowered:
            continue
        # Short codes, such as IN or TO, are also everyday words.
        spelt = "[ _-]?".join(map(re.escape, parts))
        spelt = re.escape(str(value)) if len(str(value)) < 3 else f"(?i:{spelt}s?)"
        for match in re.finditer(rf"(?<!\w){spelt}(?!\w)" if str(value).isascii() else spelt, text, re.ASCII):
            mention = Mention(*match.span(), match[0], "enum" if "enum" in slot.schema else "example")
            if not any(map(mention.overlaps, taken)):
                taken.append(mention)
                yield mention, value


def _allowed_values(slot: Slot) -> list[Json]:
    examples = re.search(r"(?i:e\.g\.|such as|例如|比如|如)(.*)", slot.description)
    if slot.many or slot.kind not in ("text", "place") or not examples:
        return list(slot.schema.get("enum", ()))
    items = (item.strip(" '\"“”‘’.。:：等") for item in re.split(r"[,，、()（）]| or |或", examples[1]))
    return [item for item in items if len(item) > 1 and item != "etc" and not item.isdigit()]


_MOST_MENTIONS = 100
"""A text with more is data rather than a sentence, and weighing every pair would take seconds."""
_LABELLED = 0.3
_TIE = 0.9
_TELLING = frozenset({"date", "date-time", "time", "email", "phone", "url", "path", "enum"})
"""Kinds whose look says enough, so that even an optional argument takes one without a label."""
_LIST_JOINT = re.compile(r"[\s'\"”]*(?:[,、]|,? ?(?:and|or)|[和与及或])[\s'\"“]*")


class Extracted(NamedTuple):
    """The arguments that a text gave, and the parts of the text that were used and left over."""

    arguments: JsonObject
    used: list[Mention]
    labelled: bool
    """Whether the text itself said where any value goes."""
    unused: list[str]
    """What looks like a value and went into no argument."""


@dataclass(frozen=True, eq=False)
class _Option:
    slot: Slot
    mention: Mention
    value: Json
    strength: float


def extract(
    text: str, schema: JsonObject, formats: Mapping[str, str], locale: Locale, awaited: Collection[str] = ()
) -> Extracted:
    """Extracts a tool's arguments from a text.

    Args:
        text: What the user said.
        schema: The tool's input schema.
        formats: The tool's `normalize` setting.
        locale: The user's time and place.
        awaited: The paths that were asked for, if the text answers a question. Only they take an unlabelled value.
    """
    places = [slot for slot in slots(schema, formats) if slot.kind]
    labels, found = Labels(places, narrow(text)), mentions(text)
    if len(found) > _MOST_MENTIONS:
        return Extracted({}, [], False, [mention.text for mention in found])
    values = [mention for mention in found if mention.kind != "name"]
    options = [
        _Option(slot, mention, value, labels.strength(slot, mention, values) + (mention.kind == "phrase"))
        for slot in places
        for mention, value in _readings(slot, text, found, labels, locale)
        if not labels.negated(mention)
    ]
    # A value within a message belongs to the message.
    prose = [option.mention for option in options if option.slot.kind == "prose" and option.strength >= _LABELLED]
    options = [option for option in options if option.mention in prose or not any(map(option.mention.overlaps, prose))]
    chosen = _labelled(options)
    labelled = bool(chosen)
    chosen += _unrivalled([option for option in _open(options, chosen) if _may_go_unlabelled(option, awaited)])

    arguments: JsonObject = {}
    used: list[Mention] = []
    for option in chosen:
        listed = _listed(option, _open(options, [other for other in chosen if other is not option]), narrow(text))
        # "Orders A1 and A2" must not be answered for A1 alone.
        if len(listed) == 1 or (listed and option.slot.many):
            value = [item.value for item in listed] if option.slot.many else option.value
            arguments = merged(arguments, option.slot.holding(value))
            used += [item.mention for item in listed]
    unused = [value.text for value in values if not any(map(value.overlaps, used))]
    return Extracted(arguments, used, labelled, unused)


def _readings(
    slot: Slot, text: str, found: list[Mention], labels: Labels, locale: Locale
) -> Iterator[tuple[Mention, Json]]:
    yield from (named := list(choices(slot, narrow(text))))
    if named:
        # An address that merely stands nearby is no rival to a value that the schema lists.
        found = [mention for mention in found if mention.kind not in ("email", "url", "phone", "path")]
    phrases = [phrase._replace(text=text[phrase.start : phrase.end].strip()) for phrase in labels.phrases(slot)]
    if slot.kind == "boolean":
        found = [phrase._replace(kind="boolean") for phrase in phrases if phrase.text.lower() in TRUTHS]
    elif not slot.many:
        # A value that is quoted or has a shape of its own ends there, wherever its clause ends.
        starts = {mention.start for mention in found if mention.kind == "quoted" or slot.kind in ("id", "path")}
        found = found + [phrase for phrase in phrases if phrase.start not in starts]
    fitting = [(mention, value) for mention in found if (value := value_for(slot, mention, locale)) is not None]
    for mention, value in fitting:
        if not any(_holds(other, mention) for other, _ in fitting):
            yield mention, value


def _holds(outer: Mention, inner: Mention) -> bool:
    return (
        outer is not inner
        and outer.kind in ("quoted", "phrase", "date-time")
        and outer.start <= inner.start < outer.end
    )


def _labelled(options: list[_Option]) -> list[_Option]:
    """Chooses the options with the strongest labels. Two rivals that are about as strong are both left out."""
    chosen: list[_Option] = []
    left = sorted((option for option in options if option.strength >= _LABELLED), key=lambda option: -option.strength)
    left = [option for option in left if _plausible(option)]
    while left:
        best, *rest = left
        tied = [other for other in rest if other.strength > _TIE * best.strength and _rivals(best, other)]
        if not tied:
            chosen.append(best)
        left = [option for option in _open(rest, chosen) if option not in tied]
    return chosen


def _plausible(option: _Option) -> bool:
    """Returns whether a label is close enough. Free text, or a bare number for an id, could be anything."""
    if option.slot.kind == "id" and option.mention.kind == "number":
        return option.strength >= 0.7 or (option.mention.text.isdigit() and len(option.mention.text) > 4)
    return option.slot.kind != "text" or option.mention.kind in ("quoted", "example") or option.strength >= 0.5


def _may_go_unlabelled(option: _Option, awaited: Collection[str]) -> bool:
    slot, mention = option.slot, option.mention
    if awaited:
        return ".".join(slot.path) in awaited
    if mention.kind in ("enum", "example"):
        return len(mention.text) > 1 and not mention.text.isdigit()
    if "pattern" in slot.schema or slot.kind in _TELLING:
        return mention.kind != "quoted" or slot.required
    if slot.kind == "id" and mention.kind == "number":
        # A short number is more likely a count, or a year.
        return slot.required and not re.fullmatch(r"\d\d?|(19|20)\d\d", mention.text)
    if slot.kind == "text" and mention.kind == "name":
        return slot.required and bool(re.search(r"\bname\b", f"{slot.name} {slot.description}"))
    if slot.kind in ("id", "text"):
        return slot.required and mention.kind in ("quoted", "code")
    return slot.required


def _unrivalled(options: list[_Option]) -> list[_Option]:
    sure = [option for option in options if not any(_rivals(option, other) for other in options)]
    return list({option.slot: option for option in reversed(sure)}.values())


def _rivals(one: _Option, other: _Option) -> bool:
    if one.slot is other.slot:
        return not one.slot.many and one.value != other.value
    return one.mention.overlaps(other.mention)


def _open(options: list[_Option], chosen: list[_Option]) -> list[_Option]:
    return [
        option
        for option in options
        if not any(option.slot is taken.slot or option.mention.overlaps(taken.mention) for taken in chosen)
    ]


def _listed(option: _Option, options: list[_Option], text: str) -> list[_Option]:
    """Returns `option` with the values that stand in the same list in the text."""
    alike = [other for other in options if other.slot is option.slot and other.mention.kind == option.mention.kind]
    if option.slot.many and option.mention.kind == "enum":
        return sorted({other.value: other for other in alike}.values(), key=lambda other: other.mention)
    run: list[_Option] = []
    for other in sorted(alike, key=lambda other: other.mention):
        if run and not _LIST_JOINT.fullmatch(text, run[-1].mention.end, other.mention.start):
            if option in run:
                break
            run = []
        run.append(other)
    # With no label, a list that leaves some of its kind out may be only a part of what is meant.
    if option.slot.many and option.strength < _LABELLED and len(run) < len(alike):
        return []
    return run if option in run else [option]


_LEAD_IN = r"^\s*(?:(?:it'?s|it is|that'?s|use|in|for)\s+|就?是(?=.))?|[\s.!。！]*$"
_GIVING_UP = r"\W*(never ?mind|forget (it|that)|算了|不用了)[\s.!。！吧]*"
_NO_ANSWER = (
    r"[?？吗呢]|什么|怎么|多少|哪|不知道|不清楚|不记得|忘了|^(请|帮|查|我[想要]|谢谢|好的)"
    r"|^(what|who|when|where|why|how|which|can|could|please|show|list|get|find|tell|give|check|i|no|not|yes|ok|okay"
    r"|thanks?|sorry|hello|hi|help|wait)\b"
)
_LONGEST_NAME = 6


def gives_up(text: str) -> bool:
    """Returns whether a reply withdraws the request, as "never mind" does."""
    return bool(compiled(_GIVING_UP).fullmatch(text))


def awaits_prose(awaited: Mapping[str, JsonObject]) -> bool:
    """Returns whether any missing argument is free text, such as a message."""
    return any(slot.kind == "prose" for slot in slots({"properties": awaited}, {}))


def bare_answer(
    text: str, schema: JsonObject, awaited: Collection[str], found: Extracted, topics: str
) -> JsonObject | None:
    """Takes a whole reply, such as "Paris" or "yes", as the one awaited value, if it can be nothing else.

    A reply that consists mostly of words from `topics` is a repeated or new request, and gives None.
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
