"""The values that a schema lists, as an enum or as examples, where a sentence has them."""

import re
from collections.abc import Iterator

from agentreach.core.codec import Json
from agentreach.routing.filling.mentions import Mention
from agentreach.routing.filling.slots import Slot
from agentreach.routing.terms import spaced


def choices(slot: Slot, text: str) -> Iterator[tuple[Mention, Json]]:
    taken: list[Mention] = []
    lowered = text.lower()
    for value in sorted(_listed(slot), key=lambda value: -len(str(value))):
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


def _listed(slot: Slot) -> list[Json]:
    examples = re.search(r"(?i:e\.g\.|such as|例如|比如|如)(.*)", slot.description)
    if slot.many or slot.kind not in ("text", "place") or not examples:
        return list(slot.schema.get("enum", ()))
    items = (item.strip(" '\"“”‘’.。:：等") for item in re.split(r"[,，、()（）]| or |或", examples[1]))
    return [item for item in items if len(item) > 1 and item != "etc" and not item.isdigit()]
