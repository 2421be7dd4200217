"""Short-lived messages between the processes that share a store."""

from collections.abc import Callable, Iterable

from agentreach.core.clock import MINUTE
from agentreach.core.codec import Json
from agentreach.storage.store import Store
from agentreach.util.threads import run_in_thread

_TOPIC = "messages"
_LIFETIME = MINUTE
_ADDRESSES_PER_QUERY = 500


class Mailbox:
    """Delivers each message once, to whichever process has a receiver for the message's address."""

    def __init__(self, store: Store) -> None:
        self.receivers: dict[str, Callable[[Json], object]] = {}
        """What is called with the messages for each address. It must not block."""
        self._store = store
        store.expires("messages")
        store.signals.listen(_TOPIC, lambda: self.collect(self.receivers))

    async def post(self, address: str, body: Json) -> None:
        """Leaves an encrypted message, and notifies every process. A message that nobody takes expires."""
        store = self._store
        row = address, await run_in_thread(store.vault.seal, body), store.clock.now() + _LIFETIME
        await store.database.write(("INSERT INTO messages VALUES (?, ?, ?)", row), store.signals.signal(_TOPIC))

    async def collect(self, addresses: Iterable[str]) -> None:
        """Delivers the messages that wait for these addresses, such as those posted before their receiver was added."""
        store, wanted = self._store, list(addresses)
        for start in range(0, len(wanted), _ADDRESSES_PER_QUERY):
            some = wanted[start : start + _ADDRESSES_PER_QUERY]
            waiting = f"FROM messages WHERE expires > ? AND address IN ({','.join('?' * len(some))})"
            values = store.clock.now(), *some
            # Most checks find nothing, and a read does not wait for the writer.
            if await store.database.read(f"SELECT 1 {waiting} LIMIT 1", *values):
                for address, sealed in await store.database.change(
                    f"DELETE {waiting} RETURNING address, body", *values
                ):
                    body = await run_in_thread(store.vault.open, sealed)
                    if receiver := self.receivers.get(address):
                        receiver(body)
