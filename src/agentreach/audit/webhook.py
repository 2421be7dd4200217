"""The webhook, signed as Standard Webhooks says. Events wait in the store, so an outage or a restart loses none."""

import base64
import hmac
import logging
import time

from agentreach.audit.events import Event, events_of
from agentreach.audit.follower import Follower
from agentreach.audit.posting import Poster, Undelivered
from agentreach.config.observability import WebhookSettings
from agentreach.core.call import Statement
from agentreach.core.clock import HOUR
from agentreach.storage.audit_cursor import Batch, Place, last_seq
from agentreach.storage.outbox import Letter, Outbox
from agentreach.storage.store import Store

log = logging.getLogger("agentreach")

_TIMEOUT_SECONDS = 10
_ROWS, _LETTERS = 5000, 20


class Webhook(Follower):
    pause = 0.25

    def __init__(self, store: Store, settings: WebhookSettings) -> None:
        super().__init__(store, "webhook", Poster(settings, _TIMEOUT_SECONDS))
        self._store = store
        self._settings = settings
        self._outbox = Outbox(store)

    async def open(self) -> None:
        # A new webhook is not told of what happened before it. For one that has a place, this moves nothing.
        await self.cursor.advance(Batch(Place(), Place(await last_seq(self._store.database), turn="first")))
        await super().open()

    async def post(self, event: Event) -> None:
        if letters := self._letters([event]):
            await self._store.database.write(*letters)

    async def step(self) -> bool:
        if batch := await self.cursor.next(_ROWS):
            events = [event for record in await self._outbox.eventful(batch) for event in events_of(record)]
            await self.cursor.advance(batch, *self._letters(events))
        due = await self._outbox.due(_LETTERS)
        for letter in due:
            await self._deliver(letter)
        return len(due) == _LETTERS or bool(batch and batch.after.seq - batch.before.seq >= _ROWS)

    async def backlog(self) -> int:
        return await self._outbox.waiting()

    def _letters(self, events: list[Event]) -> list[Statement]:
        return [self._outbox.add(event.id, event.body()) for event in events if event.type in self._settings.events]

    async def _deliver(self, letter: Letter) -> None:
        try:
            (await self._poster.send("POST", self._settings.url, letter.body, self._headers(letter))).accepted()
        except Undelivered as error:
            again = self._store.clock.now() + min(2 ** min(letter.failures, 20), HOUR)
            if again < letter.expires:
                if not letter.failures:
                    log.warning("The webhook did not take %s, which will be sent again: %s", letter.id, error)
                return await self._outbox.postpone(letter, again)
            log.error("The webhook has not taken %s in three days, so it is dropped: %s", letter.id, error)
        return await self._outbox.finish(letter)

    def _headers(self, letter: Letter) -> dict[str, str]:
        sent = str(int(time.time()))
        signature = hmac.digest(self._settings.key(), f"{letter.id}.{sent}.".encode() + letter.body, "sha256")
        return {
            "Content-Type": "application/json",
            "Webhook-Id": letter.id,
            "Webhook-Timestamp": sent,
            "Webhook-Signature": f"v1,{base64.b64encode(signature).decode()}",
        }
