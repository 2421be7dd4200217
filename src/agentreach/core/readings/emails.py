"""Email addresses."""

from agentreach.core.readings.text import Span, Unreadable, compiled, spans, tidy

EMAIL = r"(?<![\wÀ-ɏ])[\wÀ-ɏ][\wÀ-ɏ.%+'-]{0,63}@(?:[a-z0-9-]{1,63}\.){1,8}[a-z][a-z0-9-]{0,22}[a-z0-9]"


def read_email(text: str) -> str:
    """The bare address. Only its domain is lowered, since a mailbox's name may depend on case."""
    match = compiled(rf"(?:mailto:)?({EMAIL})|[^<>@]*<({EMAIL})>").fullmatch(tidy(text))
    if not match or ".." in match[0]:
        raise Unreadable("it is not one email address. Write it as name@example.com")
    mailbox, _, domain = (match[1] or match[2]).partition("@")
    return f"{mailbox}@{domain.lower()}"


def find_emails(sentence: str) -> list[Span]:
    return spans(EMAIL, sentence)
