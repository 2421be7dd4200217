"""Sends approvals and alerts to the operator's webhook, signed by the Standard Webhooks specification.

Events wait in the store, so an outage or a restart loses none. A call's events are built from its audit record, in
which secrets and masked values are already hidden.
"""

import base64
import hmac
import logging
import time
from typing import NamedTuple

from agentreach.audit.follower import Follower, Poster, Undelivered
from agentreach.config.observability import WebhookSettings
from agentreach.core import codec
from agentreach.core.call import Statement
from agentreach.core.clock import HOUR, MINUTE, as_datetime
from agentreach.core.codec import Json, JsonObject
from agentreach.storage.audit_readers import Batch, Position, last_seq
from agentreach.storage.outbox import Outbox, QueuedEvent
from agentreach.storage.store import Store

log = logging.getLogger("agentreach")


_QUIET_SECONDS = 5 * MINUTE
_OF_THE_CALL = ("trace_id", "tool", "version", "agent", "session", "user", "tenant", "intent", "arguments")


class Event(NamedTuple):
    """One event for the webhook."""

    type: str
    occasion: Json
    """Identifies what happened. It is the same in every process that sees the event, which removes duplicates."""
    timestamp: str
    data: JsonObject

    @property
    def id(self) -> str:
        """The event's id, which is derived from its type and occasion."""
        return f"evt_{codec.digest([self.type, self.occasion])[:32]}"

    def body(self) -> bytes:
        """Returns the JSON body of the webhook request."""
        return codec.encode({"id": self.id, "type": self.type, "timestamp": self.timestamp, "data": self.data})


def alert(type: str, subject: str, detail: JsonObject, now: float) -> Event:
    """Returns the event for an alert.

    A held change gets one id for good, and recurring trouble gets one id in each five minutes, so that the receiver is
    not flooded.
    """
    occasion = detail if type == "change.held" else now // _QUIET_SECONDS
    return Event(type, [subject, occasion], as_datetime(now).isoformat(), {"tool": subject, **detail})


def events_of(record: JsonObject) -> list[Event]:
    """Returns the events in an audit record: a pending or decided approval, and an unknown outcome."""
    call = {key: record.get(key) for key in _OF_THE_CALL}
    if warnings := record.get("warnings"):
        call["warnings"] = warnings
    approval, started, events = record.get("approval", {}), record["started"], []
    if "id" in approval:
        events.append(Event("approval.pending", approval["id"], started, approval | call))
    elif "approved" in approval:
        id, decided = approval["approval"], as_datetime(approval["at"]).isoformat()
        decision = {key: approval[key] for key in ("approved", "by", "via", "reason")}
        ending = {"status": record["status"], "code": record["code"]}
        events.append(Event("approval.decided", id, decided, {"id": id, **decision, **call, **ending}))
    if record["code"] == "outcome_unknown" and "replay_of" not in record:
        events.append(Event("outcome.unknown", record["trace_id"], started, call))
    return events


_TIMEOUT_SECONDS = 10
_ROWS, _LETTERS = 5000, 20


class Webhook(Follower):
    """Moves events from the audit to an outbox, and delivers them with retries for up to three days."""

    pause = 0.25

    def __init__(self, store: Store, settings: WebhookSettings) -> None:
        super().__init__(store, "webhook", Poster(settings, _TIMEOUT_SECONDS))
        self._store = store
        self._settings = settings
        self._outbox = Outbox(store)

    async def open(self) -> None:
        # A new webhook starts at the end of the audit. If the webhook already has a cursor, this moves nothing.
        await self.cursor.advance(Batch(Position(), Position(await last_seq(self._store.database), turn="first")))
        await super().open()

    async def post(self, event: Event) -> None:
        """Queues an event for delivery, if the webhook subscribes to its type."""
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

    async def _deliver(self, letter: QueuedEvent) -> None:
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

    def _headers(self, letter: QueuedEvent) -> dict[str, str]:
        sent = str(int(time.time()))
        signature = hmac.digest(self._settings.key(), f"{letter.id}.{sent}.".encode() + letter.body, "sha256")
        return {
            "Content-Type": "application/json",
            "Webhook-Id": letter.id,
            "Webhook-Timestamp": sent,
            "Webhook-Signature": f"v1,{base64.b64encode(signature).decode()}",
        }
