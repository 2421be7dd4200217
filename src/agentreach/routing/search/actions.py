"""Tells whether a request or a tool reads, creates, updates or deletes, from the verb that it opens with.

Chinese is read through the glossary, so the verbs here are English only.
"""

import re
from enum import IntEnum

from agentreach.core.identifiers import split_identifier
from agentreach.core.tool import Tool
from agentreach.text.words import in_english, is_chinese


class Action(IntEnum):
    """What a request asks for, or what a tool does."""

    READ = 0
    CREATE = 1
    UPDATE = 2
    DELETE = 3
    OTHER = 4
    """A change that has a verb of its own, such as `archive`."""
    UNKNOWN = 5
    """A request with no verb, such as a few keywords."""


def _by_word(words: dict[Action, str]) -> dict[str, Action]:
    return {word: action for action, listed in words.items() for word in listed.split()}


TOOL_VERBS = _by_word(
    {
        Action.READ: "get list read fetch retrieve find search query show describe view lookup check",
        Action.CREATE: "create add insert",
        Action.UPDATE: "update edit modify patch change set replace",
        Action.DELETE: "delete remove destroy",
    }
)
"""The verbs that APIs name their operations with."""
_REQUEST_VERBS = TOOL_VERBS | _by_word(
    {
        Action.READ: "see look count display browse download inspect summarize summarise explain compare",
        Action.CREATE: "new make start open post send write upload register submit generate build schedule book buy "
        "invite attach onboard",
        Action.UPDATE: "rename mark move turn switch adjust correct fix enable disable increase decrease raise lower "
        "extend upgrade retitle reopen deactivate",
        Action.DELETE: "erase drop discard purge wipe clear trash cancel revoke kick offboard unsend",
    }
)
_OTHER_VERBS = _by_word(
    {
        Action.OTHER: "abort accept allow approve archive ask assign authorize ban block bring capture close convert "
        "copy decline deny deploy dial disconnect dismiss duplicate end export follow fork give grant import join keep "
        "leave let link lock merge migrate mute notify pause pin promote publish push put redact refresh refund reject "
        "remind reorder reply reset restart restore restrict resume retry rotate run save scale scan sell share stop "
        "subscribe suspend sync take tell transfer trigger unarchive unassign unblock unfollow uninstall unlink unlock "
        "unpin unsubscribe validate verify withdraw"
    }
)
"""Verbs that ask for a change of no one kind. Many are nouns as well, so they count only at the start of a request."""
_OPENINGS = (
    _OTHER_VERBS
    | _REQUEST_VERBS
    | _by_word(
        {
            Action.READ: "what which who whose when where why how is are was were did does has have any do-i do-we "
            "tell-me give-me pull-up",
            Action.CREATE: "set-up sign-up",
            Action.UPDATE: "make-the make-this make-it make-my",
            Action.DELETE: "get-rid tear-down",
            Action.OTHER: "kick-off",
        }
    )
)
"""What the first word of an English request says, or its first two words joined by a hyphen."""
_COURTESY = re.compile(
    r"(?:\W|\b(?:please|hi|hello|hey|(?:can|could|would|will) (?:you|i|we)|how (?:do|can) (?:i|we)|how to|help me"
    r"|(?:i|we)(?: would|['’]d)? (?:want|need|like) to|let['’]s|now|just)\b)*"
)
_COMMAND = re.compile(
    r"^(?:\w+ ){1,2}(?<!\bof )(?<!\bfor )(?<!\bin )(?<!\bon )(?<!\bfrom )(?<!\babout )"
    r"(?:an?|the|th[ie]se?|that|my|our|their|it|me|them|someone|up|off|out|down)\b|[把将给]"
    r"|^[^a-z]{1,2}(?:这|那|一[下个张条份])"
)
"""Finds the object of a verb, as in `archive the project`, which shows that an unlisted word is a verb."""
_PREDICATE = re.compile(r"make (?!(?:an?|me|us|sure) )\w+ (?:an?|the) ")
"""Finds a change of role, as in `make Kim an admin`."""
_CHINESE_QUESTION = re.compile("哪|什么|多少|谁|怎么样|是否|有没有|看看|看一下")
_CHINESE_VERBS = {
    Action.CREATE: re.compile("[建加开发][一几]?[个条张份列]"),
    Action.UPDATE: re.compile("[改换]|设[成为]|调整|延期"),
    Action.DELETE: re.compile("踢"),
}
"""Verbs that are too short or too loose for the glossary, which would find them inside other words."""
_WORD = re.compile("[a-z]+")
_OPENING_LENGTH = 80


def requested(text: str) -> Action:
    """Returns the action that a request asks for. A question asks for a read."""
    text = text[:_OPENING_LENGTH].casefold()
    if not text.isascii():
        if _CHINESE_QUESTION.search(text):
            return Action.READ
        english = in_english(text)
        listed = [_REQUEST_VERBS[word] for word in english if word in _REQUEST_VERBS]
        listed += [action for action, verbs in _CHINESE_VERBS.items() if verbs.search(text)]
        listed += [Action.OTHER for word in english[:1] if word in _OTHER_VERBS]
        if listed:
            return listed[0]
    text = _COURTESY.sub("", text, count=1)
    if _PREDICATE.match(text):
        return Action.UPDATE
    words = _WORD.findall(text)
    for opening in ("-".join(words[:2]), *words[:1]):
        if opening in _OPENINGS:
            return _OPENINGS[opening]
    return Action.OTHER if _COMMAND.search(text) else _first_verb(words, Action.UNKNOWN)


def performed(tool: Tool, name: str) -> Action:
    """Returns the action of a tool, going by its effect, then by `name`, then by its description's first word."""
    if tool.effect == "read":
        return Action.READ
    words = [*map(str.casefold, split_identifier(name)), *in_english(name)]
    text = tool.spec.description[:_OPENING_LENGTH].casefold()
    opening = [word.removesuffix("s") for word in (in_english(text) if is_chinese(text) else _WORD.findall(text))[:1]]
    # A name that starts with its HTTP method goes on with a path, in which `list` and `set` are nouns.
    return _first_verb(opening if words[:1] in (["post"], ["put"]) else [*words, *opening], Action.OTHER)


def _first_verb(words: list[str], otherwise: Action) -> Action:
    return next((TOOL_VERBS[word] for word in words if word in TOOL_VERBS), otherwise)
