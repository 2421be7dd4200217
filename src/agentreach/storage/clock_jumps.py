"""Notices when the system's time jumps ahead, so that a jump does not cut short the guards against a repeated write.

Stored times are wall-clock times, since processes share them. A jump shows as the wall clock gaining on the monotonic
one, as it does when someone sets the time or a machine wakes from sleep.
"""

from agentreach.core.call import Statement
from agentreach.core.clock import DAY, Clock
from agentreach.storage.database import Database
from agentreach.storage.vault import Vault

_KEY = "clock jumps"
_LEAST_SECONDS = 1.0


class ClockJumps:
    """The forward jumps of the last day."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._offset = clock.now() - clock.monotonic()
        self._jumps: list[tuple[float, float]] = []
        """The monotonic time at which each jump was noticed, and its size."""
        self._vault: Vault | None = None
        self._is_saved = False

    def now(self, window: float) -> float:
        """Gives the time to judge a lifetime by: the wall clock's, less the jumps within the last `window` seconds."""
        now, ticks = self._clock.now(), self._clock.monotonic()
        if abs(gain := now - ticks - self._offset) >= _LEAST_SECONDS:
            self._jumps = [jump for jump in (*self._jumps, (ticks, gain)) if jump[0] > ticks - DAY and jump[1] > 0]
            self._offset, self._is_saved = now - ticks, False
        return now - sum(size for noticed, size in self._jumps if noticed > ticks - window)

    async def resume(self, database: Database, vault: Vault) -> None:
        """Goes on from what an earlier process saved, so that a jump between the two is noticed as well.

        This is for the store of a single machine, whose processes share one monotonic clock.
        """
        self._vault = vault
        for (sealed,) in await database.read("SELECT value FROM saved_values WHERE key = ?", _KEY):
            ticks, offset, jumps = vault.open(sealed)
            # A monotonic clock that is behind the saved one has started again, with the machine.
            if ticks <= self._clock.monotonic():
                self._offset, self._jumps = offset, [(noticed, size) for noticed, size in jumps]

    def saving(self) -> list[Statement]:
        """Gives the statement that saves the jumps for `resume`, or nothing if this process has given it already."""
        if self._is_saved or self._vault is None:
            return []
        self._is_saved = True
        upsert = "INSERT INTO saved_values VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
        return [(upsert, (_KEY, self._vault.seal([self._clock.monotonic(), self._offset, self._jumps])))]
