"""Charset labels, read as browsers read them: `iso-8859-1` means windows-1252, and `gb2312` means GB 18030."""

import codecs
from functools import lru_cache

import webencodings

from agentreach.files.content import possible_charsets

# Python has these codecs, but they are not charsets.
_NO_CHARSETS = {"idna", "punycode", "undefined", "unicode-escape", "raw-unicode-escape"}
# The web gives these names to no real decoder, while Python can read some of the labels behind them.
_PLACEHOLDERS = {"replacement", "x-user-defined"}
# Python leaves five bytes of windows-1252 undefined. On the web, they are the control characters of Latin-1.
_WINDOWS_1252 = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
BYTE_ORDER_MARKS = tuple(_MARKS)


@lru_cache(256)
def codec_for(label: str) -> str:
    """Returns the name of Python's codec for a charset label. Raises LookupError if there is none."""
    # Python knows further spellings of the web's labels, such as `latin-1`.
    encoding = webencodings.lookup(label) or webencodings.lookup(codecs.lookup(label).name)
    name: str = (encoding.codec_info if encoding and encoding.name not in _PLACEHOLDERS else codecs.lookup(label)).name
    if name in _NO_CHARSETS:
        raise LookupError(label)
    return "gb18030" if name == "gbk" else name


def decode(data: bytes, codec: str, errors: str = "strict") -> str:
    """Decodes text with a codec from `codec_for`. A byte order mark overrules the codec, and is left out."""
    # UTF-16 and UTF-32 would otherwise keep zero bytes between their letters, where no mask finds a value.
    if codec == "utf-8" and 0 in data[:8] and (wide := possible_charsets(data)) and wide[0] != codec:
        return data.decode(wide[0], errors).removeprefix("\ufeff")
    # The mark of UTF-32 starts like that of UTF-16.
    if data.startswith(BYTE_ORDER_MARKS) and not codec.startswith("utf-32"):
        mark = next(filter(data.startswith, _MARKS))
        return data[len(mark) :].decode(_MARKS[mark], errors)
    if codec == "cp1252":
        return codecs.charmap_decode(data, errors, _WINDOWS_1252)[0]
    return data.decode(codec, errors)
