"""Parses HTML from back ends, and turns a page into the text that a reader would see."""

import re
from html.parser import HTMLParser

_VAST_REFERENCE = re.compile(r"&#\d{20,};?")
_SPACES = re.compile(r"\s+")
_UNSEEN = frozenset({"script", "style", "svg"})
_HEADINGS = frozenset({"title", "h1", "h2", "h3", "h4", "h5", "h6"})
_BLOCKS = _HEADINGS | {"p", "div", "br", "li", "tr", "pre", "dt", "dd", "section", "article", "blockquote"}
_LONGEST_LINK_TEXT = 200


class TolerantParser(HTMLParser):
    """The standard library's parser, guarded against the input that makes it fail or take quadratic time."""

    def read(self, page: str) -> None:
        """Parses a whole page. The positions that `getpos` reports are those of the page as it was given."""
        # The parser raises an error on some marked sections, and on a character reference with thousands of digits.
        page = _VAST_REFERENCE.sub(lambda found: "\ufffd".ljust(len(found[0])), page.replace("<![", "< ["))
        # Closing the parser would reread an unfinished tag from each of its brackets. An empty end tag flushes the last
        # text instead.
        self.feed(f"{page}</>")


def readable(page: str, *, markdown: bool = True) -> str:
    """Returns the text of a page, without its scripts, styles and drawings.

    Args:
        page: The HTML, which may be malformed or cut short.
        markdown: Whether to keep headings, links and table cells as Markdown. Otherwise each tag becomes a space.
    """
    parser = _TextParser(markdown)
    # A browser treats a marked section, such as <![endif]>, as a comment.
    parser.read(page.replace("<![", "<!"))
    return "".join(parser.parts)


class _TextParser(TolerantParser):
    def __init__(self, markdown: bool) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._markdown = markdown
        self._unseen: str | None = None
        """The open element whose content a reader does not see."""
        self._in_pre = False
        self._link: tuple[int, str] | None = None
        """Where the open link's text starts in `parts`, and the link's address."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._unseen:
            return
        if tag in _UNSEEN:
            self._unseen = tag
        elif not self._markdown:
            self.parts.append(" ")
        elif tag == "a":
            address = dict(attrs).get("href") or ""
            self._link = (len(self.parts), address) if address.startswith("http") else None
        elif tag in _BLOCKS:
            self._in_pre |= tag == "pre"
            self.parts.append("\n# " if tag in _HEADINGS else "\n")

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen = None if tag == self._unseen else self._unseen
        elif not self._markdown:
            self.parts.append(" ")
        elif tag == "a":
            self._end_link()
        elif tag in ("td", "th"):
            self.parts.append(" | ")
        elif tag in _BLOCKS and tag != "br":
            self._in_pre &= tag != "pre"
            self.parts.append("\n")

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        if not self._in_pre:
            data = _SPACES.sub(" ", data)
            if self.parts and self.parts[-1].endswith(" "):
                data = data.lstrip()
        if data:
            self.parts.append(data)

    def _end_link(self) -> None:
        if self._link:
            (start, address), self._link = self._link, None
            if 0 < len(text := "".join(self.parts[start:])) <= _LONGEST_LINK_TEXT:
                self.parts[start:] = [f"[{text}]({address})"]
