"""Words the part of a page's caveat that says how to get the rest."""

import re

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.options import PAGES_ARGUMENT
from agentreach.core.pages import Page

_NEXT_ARGUMENTS = re.compile(r"For (?:only the rest|the rest|the next), .*", re.DOTALL)
"""Finds the sentence of `advice` that quotes the next page's arguments."""


def advice(call: Call, page: Page) -> str:
    """Says how to get the rest. It repeats none of the call's own arguments, which may be masked or the host's."""
    again, can_join = f"call {call.tool.wire_name} again with", call.tool.effect == "read" and page.rows is not None
    is_alone = call.route != "page" and call.options.pages in (None, 1)
    whole = f'For all rows in one result, {again} {{"{PAGES_ARGUMENT}":"all"}} added.'
    if page.link or not page.arguments:
        return f"{whole if can_join and is_alone else ''} The next is {page.link}".lstrip() if page.link else ""
    if page.may_repeat:
        either = f"{codec.as_json(one_further(page))}, or {codec.as_json(page.arguments)} if pages count from 0"
        return f"{whole if can_join else ''} For the next, {again} {either}.".lstrip()
    if not can_join:
        return f"For the next, {again} {codec.as_json(page.arguments)}."
    rest = codec.as_json({**page.arguments, PAGES_ARGUMENT: "all"})
    if page.is_first and is_alone:
        return f"{whole} For only the rest, add {rest}."
    return f"For the rest, {again} {rest}."


def one_further(page: Page) -> JsonObject:
    """Returns the arguments for the page after the one that `page` leads to, each in the type that it had."""
    return {name: type(number)(int(number) + 1) for name, number in page.arguments.items()}


def without_hidden_arguments(original: str, shown: str) -> str:
    """Takes the next page's arguments out of a caveat if any of them was hidden, since they no longer lead there.

    Args:
        original: The caveat's message.
        shown: The same message with secrets and masked values hidden.
    """
    before, after = _NEXT_ARGUMENTS.search(original), _NEXT_ARGUMENTS.search(shown)
    return without_next_arguments(shown) if before and after and before[0] != after[0] else shown


def without_next_arguments(message: str) -> str:
    """Replaces the sentence of a page's caveat that quotes the next page's arguments, if it has one."""
    if not (quoting := _NEXT_ARGUMENTS.search(message)):
        return message
    way = f"only {PAGES_ARGUMENT} can follow it" if PAGES_ARGUMENT in quoting[0] else "that page cannot be fetched"
    return f"{message[: quoting.start()]}The value that leads to the next page is hidden, so {way}."
