"""The states of a journal entry. The package's docstring has the diagram of the transitions between them."""

from enum import StrEnum


class EntryState(StrEnum):
    """How far a journalled call has come. The values are stored and appear in SQL, so they never change."""

    CLAIMED = "claimed"
    """The call has reserved its idempotency key. Nothing has been sent."""
    SENT = "sent"
    """The request is about to leave, or has left. From here on the write may have taken effect."""
    ANSWERED = "answered"
    """The outcome is stored, and a process is still delivering the outcome to the caller."""
    DONE = "done"
    """The outcome is stored, and no process is working on the entry."""
    UNKNOWN = "unknown"
    """The request may have been sent, and Reach cannot tell whether the write took effect."""
    HELD = "held"
    """The entry stands for a write that awaits approval. Nothing has been sent."""

    @property
    def is_running(self) -> bool:
        """Whether the call has yet to store an outcome."""
        return self in (EntryState.CLAIMED, EntryState.SENT)

    @property
    def is_open(self) -> bool:
        """Whether a process is responsible for the entry, so that the entry needs recovery if that process dies."""
        return self.is_running or self is EntryState.ANSWERED

    @property
    def has_outcome(self) -> bool:
        """Whether the call has ended with a definite outcome that a repeat can be given."""
        return self in (EntryState.ANSWERED, EntryState.DONE)
