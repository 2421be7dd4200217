"""Keeps a source's subscriptions to resources, which outlast any one connection."""

from collections.abc import Callable


class Subscriptions:
    """The listeners of each resource. The server is subscribed to once for each URI, however many listen."""

    def __init__(self) -> None:
        self.listeners: dict[str, list[Callable[[str], None]]] = {}
        self.on_change: Callable[[], None] = lambda: None

    def add(self, uri: str, updated: Callable[[str], None]) -> Callable[[], None]:
        """Adds a listener, and returns the function that removes the listener."""
        self.listeners.setdefault(uri, []).append(updated)
        self.on_change()

        def remove() -> None:
            self.listeners[uri].remove(updated)
            if not self.listeners[uri]:
                del self.listeners[uri]
                self.on_change()

        return remove

    def updated(self, uri: str) -> None:
        """Tells the listeners of a resource that it has changed."""
        for listener in self.listeners.get(uri, ()):
            listener(uri)
