"""Recognises and names a downloaded file."""

import re
from email.message import Message
from urllib.parse import unquote, urlsplit

from agentreach.core.file import File

_UNSAFE = re.compile(r"(?s).*[/\\]|[\x00-\x1f\x7f]")
_LONGEST = 255
_FILE_NAME = re.compile(r".\.(?!(?:html?|php|aspx?|jsp|cgi|do)$)[a-z][a-z0-9]{0,4}$", re.IGNORECASE)
_FILE_TYPES = ("text/csv", "text/tab-separated-values", "text/calendar", "text/vcard")


def given_name(disposition: str) -> str:
    """Returns the file's name in a Content-Disposition header, without any folder. It is empty if there is none."""
    message = Message()
    # The extended form has the name in full, but the parser takes whichever comes first.
    extended = re.search(r"filename\*\s*=\s*[^;]+", disposition, re.IGNORECASE)
    message["content-disposition"] = f"attachment; {extended[0]}" if extended else disposition
    return _plain(message.get_filename(""))


def name_in(url: str) -> str:
    """Returns the last part of a URL's path, as a file's name."""
    return _plain(unquote(urlsplit(url).path))


def is_download(file: File) -> bool:
    """Says whether a body is a file that a model is told of, and not a page or an API's answer in plain text."""
    return file.is_attachment or file.media_type in _FILE_TYPES or bool(_FILE_NAME.search(file.name))


def _plain(name: str) -> str:
    return _UNSAFE.sub("", name).encode(errors="replace").decode()[-_LONGEST:]
