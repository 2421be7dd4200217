"""Why a call is held for approval, as a code with its values and as an English sentence."""

from msgspec import Struct

SENTENCES = {
    "destructive": "the tool is destructive",
    "confirm": "the operator requires it for this tool",
    "confirm_arguments": "the operator requires it for this {arguments}",
    "other_name": "the MCP client did not call it by its own name, so the client's prompt did not cover it",
    "asked_for": "the program that made the call asked for it to be held",
    "from_sentence": "the call was made from a sentence, and is not a read",
    "sensitive_word": "the request says '{word}'",
    "possible_repeat": "{detail}",
    "no_user_messages": "the tool runs unasked only when the user's messages ask for it, and the host gave none",
    "not_requested": "the user's messages do not ask for {tool}",
    "address_in_text": "the address in '{argument}'{address} appears only in the text of {source}'s result",
    "address_of_sender": "the address in '{argument}'{address} is only a sender in {source}'s result, and this is no reply",  # noqa: E501
    "address_unknown": "the address in '{argument}'{address} is not in the user's messages or a field of any result",
}
"""The sentence for each code. A client that shows another language keeps a table of its own with the same codes."""


class HoldReason(Struct, frozen=True):
    """Why a call is held.

    Attributes:
        code: A key of `SENTENCES`.
        values: What the sentence names. `address` is absent where a mask applies to the call. `stands_in_for` names
            the tool that needed approval, if the held call is that tool's fallback. `pages` is the call's option.
    """

    code: str
    values: dict[str, str] = {}

    def __str__(self) -> str:
        address = f" ({self.values['address']})" if "address" in self.values else ""
        sentence = SENTENCES[self.code].format_map(self.values | {"address": address})
        first = self.values.get("stands_in_for")
        sentence = f"it stands in for {first}, where {sentence}" if first else sentence
        pages = self.values.get("pages")
        return f"{sentence}, and the call fetches up to {pages} pages" if pages else sentence


def reason_from(sentence: str) -> HoldReason:
    """Returns the reason for a sentence that a plan or the journal has kept."""
    code = next((code for code, known in SENTENCES.items() if known == sentence), None)
    return HoldReason(code) if code else HoldReason("possible_repeat", {"detail": sentence})
