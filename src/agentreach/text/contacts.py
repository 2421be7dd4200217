"""Reads email addresses and phone numbers, and finds them in sentences."""

import re

from agentreach.text.reading import Span, Unreadable, compiled, spans, tidy

EMAIL = r"(?<![\wÀ-ɏ])[\wÀ-ɏ][\wÀ-ɏ.%+'-]{0,63}@(?:[a-z0-9-]{1,63}\.){1,8}[a-z][a-z0-9-]{0,22}[a-z0-9]"


def read_email(text: str) -> str:
    """Returns the bare address. Only the domain is put in lower case, since a mailbox's name may depend on case."""
    match = compiled(rf"(?:mailto:)?({EMAIL})|[^<>@]*<({EMAIL})>").fullmatch(tidy(text))
    if not match or ".." in match[0]:
        raise Unreadable("it is not one email address. Write it as name@example.com")
    mailbox, _, domain = (match[1] or match[2]).partition("@")
    return f"{mailbox}@{domain.lower()}"


def find_emails(sentence: str) -> list[Span]:
    """Finds the email addresses in a sentence."""
    return spans(EMAIL, sentence)


_HOW = "Write it with its country code, as in +14155550123"

# Only shapes that other numbers seldom have: international, Chinese mobile and landline, and North American.
PHONE = (
    r"(?<![\w+])(?:\+[1-9](?:[ .()-]{0,2}\d){6,14}"
    r"|(?<!\d\.)(?:(?:00)?86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}"
    r"|0\d{2,3}[ -]\d{3,4}[ -]?\d{4}"
    r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4})(?!\w)"
)


def read_phone(text: str, region: str | None = None) -> str:
    """Returns a phone number in E.164 form.

    Args:
        text: The number as a person wrote it.
        region: The country of a national number, such as `CN`. Without a region, such a number only loses its
            separators, because no country is guessed.
    """
    text = tidy(text).removeprefix("tel:")
    if not re.fullmatch(r"\(?\+?[0-9 .()-]{5,30}", text):
        raise Unreadable(f"it is not one phone number. {_HOW}")
    digits = re.sub(r"[^0-9+]", "", text)
    if not (region or digits.startswith("+")) and 5 <= len(digits) <= 15:
        return digits

    import phonenumbers

    try:
        number = phonenumbers.parse(text, region and region.upper())
    except phonenumbers.NumberParseException:
        raise Unreadable(f"it is not a phone number of any known country. {_HOW}") from None
    if phonenumbers.is_possible_number_with_reason(number) != phonenumbers.ValidationResult.IS_POSSIBLE:
        raise Unreadable(f"it has too few or too many digits for its country. {_HOW}")
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)


def find_phones(sentence: str) -> list[Span]:
    """Finds the phone numbers in a sentence."""
    return spans(PHONE, sentence)
