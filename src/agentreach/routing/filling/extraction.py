"""Arguments from a sentence, by rules. A value is taken only where the sentence leaves no doubt of its place."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from agentreach.core.codec import Json, JsonObject
from agentreach.core.readings.locale import Locale
from agentreach.core.readings.text import narrow
from agentreach.routing.filling.choices import choices
from agentreach.routing.filling.labels import Labels
from agentreach.routing.filling.mentions import Mention, mentions
from agentreach.routing.filling.slots import Slot, merged, slots
from agentreach.routing.filling.values import TRUTHS, value_for

_MOST_MENTIONS = 100
"""A text with more is data rather than a sentence, and weighing every pair would take seconds."""
_LABELLED = 0.3
_TIE = 0.9
_TELLING = frozenset({"date", "date-time", "time", "email", "phone", "url", "path", "enum"})
"""Kinds whose look says enough, so that even an optional argument takes one without a label."""
_LIST_JOINT = re.compile(r"[\s'\"”]*(?:[,、]|,? ?(?:and|or)|[和与及或])[\s'\"“]*")


class Extracted(NamedTuple):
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
    """If the text answers a question, `awaited` has the paths asked for, and only they take an unlabelled value."""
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
    """The strongest ties first. Two that are about as strong, and exclude each other, are both left."""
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
    """Free text could be anything, as could a bare number for an id, so they need the argument's name close by."""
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
    """`option` and the values that stand in one list with it."""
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
