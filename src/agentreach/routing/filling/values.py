"""What a mention means as the value of one argument."""

import re
from decimal import Decimal

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.core.readings.amounts import read_amount
from agentreach.core.readings.dates import read_date
from agentreach.core.readings.locale import Locale
from agentreach.core.readings.numerals import read_count
from agentreach.core.readings.text import narrow
from agentreach.core.readings.times import read_datetime, read_time
from agentreach.routing.filling.mentions import Mention
from agentreach.routing.filling.slots import Slot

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
    """None where the mention does not fit the argument, or could mean several things."""
    if mention.kind not in _FITTING.get(slot.kind, {slot.kind}):
        return None
    try:
        value = _read(slot, mention, locale)
    except ValueError:
        return None
    return value if value is not None and slot.admits(value) else None


def read_number(text: str) -> Decimal:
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
