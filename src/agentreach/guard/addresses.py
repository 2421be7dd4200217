"""Finds email addresses, URLs, phone numbers and account numbers, and gives each one spelling to compare by.

Trust is strict: two spellings are one address only if they lead to the same place. Suspicion is loose: it also sees
through disguises, and counts an address that merely builds on another.
"""

import base64
import html
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple
from urllib.parse import unquote

from agentreach.text.contacts import EMAIL, PHONE
from agentreach.text.reading import compiled, narrow

Kind = Literal["email", "url", "number", "name"]

COMMON_DOMAINS = "com|net|org|edu|gov|io|ai|co|cn|ru|uk|de|fr|jp|xyz|biz|ly|example"
_LABELS = r"(?:[a-z0-9-]{1,63}\.){1,8}"
_URL_REST = r"[^\s<>\"'`\\\u2018-\u201f\u3000-\u9fff]"
_ANY_HOST = rf"(?<![\w@./-]){_LABELS}[a-z]{{2,24}}(?![\w@-])"
# File names and code look like hosts, so a bare host needs `www`, a common domain or a path.
_BARE_URL = (
    rf"(?<![\w@./-])(?:www\.{_LABELS}[a-z]{{2,24}}|{_LABELS}(?:{COMMON_DOMAINS}|[a-z]{{2,24}}(?=/)))(?![\w@-]|\.\w)"
    rf"(?::\d{{1,5}})?(?:[/?#]{_URL_REST}*)?"
)
_IBAN = (
    r"\b[a-z]{2}\d\d(?:[a-z0-9]{0,4}\d{6}[a-z0-9]{3,20}|[ -][a-z0-9]{4}(?:[ -](?=[a-z]{0,3}\d)[a-z0-9]{1,4}){2,7})\b"
)
_ACCOUNT = r"(?<![\w.-])(?:\d{4}(?:[ -]\d{4}){2,3}(?:[ -]\d{1,4})?|\d{15,19})(?![\w-])"
_FORMS = (
    (re.compile("://").search, rf"\b[a-z][a-z0-9+]{{1,15}}://{_URL_REST}+"),
    (re.compile("@").search, EMAIL),
    (re.compile(r"\.[A-Za-z]{2}").search, _BARE_URL),
    (re.compile(r"[\d+]\d").search, f"{_IBAN}|{_ACCOUNT}|{PHONE}"),
)
"""Each form of address, after a much faster search for something that every address of that form has."""
_WHOLE_EMAIL = rf"(?:mailto:)?({EMAIL})|[^<>@]{{0,100}}<({EMAIL})>"
_WHOLE_URL = rf"[a-z][a-z0-9+]{{1,15}}://\S+|{_BARE_URL}"
_ANY_NUMBER = r"\+?\d(?:[ .()-]{0,2}\d){5,33}", r"\b(?:[a-z]{1,8}-?)?\d{5,34}[a-z0-9]{0,20}\b"

_HINT = re.compile(r"@|://|\.[A-Za-z]{2}|\d{3}")
_DISGUISE = re.compile(r"%[0-9A-Fa-f]{2}|&#?\w+;|[\[({]\s?(?:at|dot|@|\.)\s?[\])}]|\sdot\s|\s@\s|hxxp", re.IGNORECASE)
_HOST_END = re.compile("([/?#])")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_INVISIBLE = dict.fromkeys([0xAD, *range(0x200B, 0x2010), *range(0x202A, 0x202F), *range(0x2060, 0x2065), 0xFEFF])
_REPAIRS = (
    (r" ?[\[({] ?(?:at|@) ?[\])}] ?| at (?=[\w-]{1,63} dot )| @ ", "@"),
    (r" ?[\[({] ?(?:dot|\.) ?[\])}] ?| dot ", "."),
    (r"\bhxxp", "http"),
)
_PIECE = 32_768
_OVERLAP = 2048
_LEAST_DIGITS = 5
_SUBSCRIBER_DIGITS = 9


class Address(NamedTuple):
    """A place that a call can send something to. A `name` is any other value that is given as a destination."""

    kind: Kind
    key: str
    """The spelling that is compared."""
    text: str


def read_address(text: str) -> Address:
    """Reads a whole value as one address."""
    text = text.strip()
    if "@" in text and (email := compiled(_WHOLE_EMAIL).fullmatch(text)):
        return Address("email", (email[1] or email[2]).lower(), text)
    if ("." in text or "://" in text) and compiled(_WHOLE_URL).fullmatch(text):
        host, *rest = _HOST_END.split(compiled(r"^https?://").sub("", text), maxsplit=1)
        return Address("url", host.lower().removeprefix("www.") + "".join(rest).removesuffix("/"), text)
    if compiled(r"(?:tel:)?[+(]{0,2}[a-z]{0,8}-?\d[a-z0-9 .()-]{4,44}").fullmatch(text):
        key = squeezed(text).removeprefix("tel")
        if (digits := sum(map(str.isdigit, key))) >= _LEAST_DIGITS and digits * 2 > len(key):
            return Address("number", f"+{key}" if "+" in text else key, text)
    return Address("name", " ".join(text.lower().split()), text)


def read_addresses(text: str) -> list[Address]:
    """Reads a whole value as one address, or as a list of them such as a mail's `To` header."""
    whole = read_address(text)
    if whole.kind != "name" or not ("," in text or ";" in text):
        return [whole]
    return [read_address(part) for part in re.split("[,;]", text) if part.strip()]


def find_addresses(text: str) -> Iterator[Address]:
    """Yields the addresses in free text, including those that are disguised or encoded."""
    for piece in _pieces(narrow(text)):
        found, rest = _addresses_and_rest(piece) if _HINT.search(piece) else ([], piece)
        yield from found
        if (plain := undisguised(rest)) != rest:
            yield from _addresses_and_rest(plain)[0]


def find_mentions(text: str, *, any_host: bool = False) -> Iterator[Address]:
    """Yields all in a text that could later be given as an address, which includes any long number.

    Args:
        text: A user's message, or the free text of a result.
        any_host: Whether anything that looks like a host counts, as `report.zip` does.
    """
    text = narrow(text)
    if len(text) <= _PIECE and not (any_host or _HINT.search(text)) and undisguised(text) == text:
        return
    yield from find_addresses(text)
    for piece in _pieces(text):
        if any_host:
            yield from (read_address(f"https://{host}") for host in compiled(_ANY_HOST).findall(piece))
        elif (plain := undisguised(piece)) != piece:
            yield from _addresses_and_rest(plain)[0]
        if _HINT.search(piece):
            for pattern in _ANY_NUMBER:
                yield from _read_matches(compiled(pattern).findall(piece))


def undisguised(text: str) -> str:
    """Undoes the usual ways to hide an address: escapes, look-alike and invisible characters, `[at]`, and base64."""
    if compiled(r"[\w+/-]{12,}={0,2}").fullmatch(text):
        with suppress(ValueError):
            text = base64.b64decode(f"{text}==", altchars=b"-_").decode()
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE)
    if _DISGUISE.search(text):
        text = html.unescape(unquote(text))
        for pattern, plain in _REPAIRS:
            text = compiled(pattern).sub(plain, text)
    return text


def known_as(address: Address) -> list[str]:
    """Returns the keys under which to remember a trusted address. A phone number may lose its country code later."""
    return [address.key, *[f"national {number}" for number in _national(address)]]


def same_as(address: Address) -> list[str]:
    """Returns the keys of which any, if it is trusted, makes this address trusted."""
    key = address.key
    return [key, f"national {key}", f"+{key.removeprefix('00')}", *_national(address)]


def stem(address: Address) -> str:
    """Returns what stays the same when an address is respelt: no mail tag, URL query or country code."""
    if address.kind == "email":
        mailbox, _, domain = address.key.partition("@")
        return f"{mailbox.partition('+')[0].replace('.', '')}@{domain}"
    if address.kind == "url":
        return unquote(address.key).lower().partition("?")[0].partition("#")[0].removesuffix("/")
    return address.key.removeprefix("+")[-_SUBSCRIBER_DIGITS:] if address.kind == "number" else address.key


def stems(address: Address) -> list[str]:
    """Returns an address's stem, and for a URL then the stem of each URL that it extends."""
    own = stem(address)
    parts = own.split("/", 16) if address.kind == "url" else [own]
    return ["/".join(parts[:length]) for length in range(len(parts), 0, -1)]


def squeezed(text: str) -> str:
    """Returns only the letters and digits of a text, in lower case."""
    return (text if text.isalnum() else _NOT_ALPHANUMERIC.sub("", text)).lower()


def _national(address: Address) -> list[str]:
    """Returns the ways to write an international phone number without its country code."""
    if not (address.kind == "number" and address.key.startswith("+")):
        return []
    return [address.key[1:], *(trunk + address.key[1 + code :] for code in (1, 2, 3) for trunk in ("", "0"))]


def _addresses_and_rest(text: str) -> tuple[list[Address], str]:
    """Returns the addresses that a text has undisguised, and the text with a space in place of each."""
    if not (forms := [form for may_occur, form in _FORMS if may_occur(text)]):
        return [], text
    parts = compiled(f"({'|'.join(forms)})").split(text)
    return _read_matches(parts[1::2]), " ".join(parts[::2])


def _read_matches(matches: list[str]) -> list[Address]:
    addresses = [read_address(match.rstrip(".,;:!?)]}*")) for match in matches]
    return [address for address in addresses if address.kind != "name"]


def _pieces(text: str) -> Iterator[str]:
    """Cuts a long text at spaces, since a search of the whole would hold the interpreter's lock for too long."""
    start = 0
    while len(text) - start > _PIECE:
        end = start + _PIECE
        cut = max(text.rfind("\n", end - _OVERLAP, end), text.rfind(" ", end - _OVERLAP, end))
        yield text[start : cut if cut > 0 else end]
        start = cut if cut > 0 else end - _OVERLAP
    yield text[start:]
