"""Regular expressions that run in linear time, for patterns or texts that come from a model."""

import re2


class Regex:
    """A compiled pattern in RE2's syntax, which has no backreferences and no lookaround.

    Args:
        pattern: The regular expression.
        ignore_case: Whether letters match in either case.

    Raises:
        ValueError: The pattern is not valid, or is too large.
    """

    def __init__(self, pattern: str, *, ignore_case: bool = False) -> None:
        options = re2.Options()
        options.log_errors, options.never_capture, options.case_sensitive = False, True, not ignore_case
        try:
            self._compiled = re2.compile(_encoded(pattern), options)
        except re2.error as error:
            raise ValueError(error.args[0].decode(errors="replace")) from None

    def occurs_in(self, text: str) -> bool:
        """Says whether the pattern matches any part of the text."""
        return self._compiled.search(_encoded(text)) is not None

    def matches(self, text: str) -> bool:
        """Says whether the pattern matches the whole text."""
        return self._compiled.fullmatch(_encoded(text)) is not None


def _encoded(text: str) -> bytes:
    """RE2 reads UTF-8. Half of a surrogate pair still counts as one character."""
    return text.encode(errors="surrogatepass")
