"""A cache of what models have made for routing: vectors and example requests."""

import hmac
from collections.abc import Mapping, Sequence

from agentreach.core.clock import DAY
from agentreach.storage.database import placeholders
from agentreach.storage.store import Store

_KEPT_UNUSED = 90 * DAY
_ROWS_PER_READ = 200


class ModelOutputs:
    """Each output is found by its `maker` and the text it was made from. Both may reveal a request, so are hidden."""

    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("model_outputs")

    async def get(self, maker: str, texts: Sequence[str]) -> dict[str, bytes]:
        database, now = self._store.database, self._store.clock.now()
        found: dict[str, bytes] = {}
        for start in range(0, len(texts), _ROWS_PER_READ):
            by_key = {self._key(maker, text): text for text in texts[start : start + _ROWS_PER_READ]}
            among = f"key IN {placeholders(len(by_key))}"
            rows = await database.read(f"SELECT key, value, expires FROM model_outputs WHERE {among}", *by_key)
            found |= {by_key[key]: self._store.vault.open_bytes(value) for key, value, _ in rows}
            if any(expires < now + _KEPT_UNUSED - DAY for _, _, expires in rows):
                await database.change(
                    f"UPDATE model_outputs SET expires = ? WHERE {among}", now + _KEPT_UNUSED, *by_key
                )
        return found

    async def put(self, maker: str, outputs: Mapping[str, bytes]) -> None:
        expires = self._store.clock.now() + _KEPT_UNUSED
        insert = "INSERT INTO model_outputs VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        await self._store.database.write(
            *(
                (insert, (self._key(maker, text), self._store.vault.seal_bytes(output), expires))
                for text, output in outputs.items()
            )
        )

    def _key(self, maker: str, text: str) -> str:
        return hmac.new(self._store.vault.key_for(maker), text.encode(), "sha256").hexdigest()
