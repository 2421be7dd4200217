"""A request as a credential sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import quote, unquote_plus


@dataclass(slots=True)
class Request:
    method: str
    url: str = field(repr=False)
    """With its query."""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    """Names are in lower case."""
    body: bytes = field(default=b"", repr=False)

    def copy(self) -> "Request":
        return Request(self.method, self.url, self.headers.copy(), self.body)

    def set_query(self, name: str, value: str) -> None:
        """Replaces any parameter of that name."""
        self.drop_query(lambda key, _: key == name)
        self.url += f"{'&' if '?' in self.url else '?'}{quote(name, safe='')}={quote(value, safe='')}"

    def drop_query(self, unwanted: Callable[[str, str], bool]) -> None:
        """The other parameters keep their exact spelling, which may be signed."""
        path, _, query = self.url.partition("?")
        kept = [
            pair for pair in query.split("&") if pair and not unwanted(*map(unquote_plus, pair.partition("=")[::2]))
        ]
        self.url = f"{path}?{'&'.join(kept)}" if kept else path
