"""What a source is doing, and what its program has printed lately."""

from collections.abc import Callable
from typing import Literal

from agentreach.core.secrets import Secrets

SourceState = Literal["idle", "starting", "ready", "failed"]
"""A lazy source is `idle` until its first call."""

_OUTPUT_KEPT = 65_536


class SourceStatus:
    """The state of one source, the reason if it has failed, and the end of its program's stderr."""

    def __init__(self, secrets: Secrets) -> None:
        self.state: SourceState = "starting"
        self.reason: str | None = None
        self.on_change: Callable[[], None] = lambda: None
        self._secrets = secrets
        self._output = b""

    def set(self, state: SourceState, reason: str | None = None) -> None:
        """Records a new state. Secrets are taken out of the reason."""
        self.state, self.reason = state, reason and self._secrets.scrub(reason)
        self.on_change()

    def write(self, output: bytes) -> None:
        """Adds to the log, of which only the end is kept."""
        self._output = (self._output + output)[-_OUTPUT_KEPT:]
        self.on_change()

    def log(self) -> str:
        """Returns the log with its secrets hidden."""
        text = self._secrets.scrub(self._output.decode(errors="replace"))
        # A line that was cut may begin with the end of a secret, which cannot be recognised.
        return text.partition("\n")[2] if len(self._output) == _OUTPUT_KEPT else text
