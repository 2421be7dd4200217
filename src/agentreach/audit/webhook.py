"""Sends approvals and alerts to the operator's webhook, signed by the Standard Webhooks specification.

Events wait in the store, so an outage or a restart loses none. A call's events are built from its audit record, in
which secrets and masked values are already hidden.

Events wait in the store, and one process sends them. One that gets no 2xx within 10 seconds is sent again after 1
second, doubling to an hour, and is dropped with an error in the log after three days. So events can come twice or out
of order: `id` tells a repeat.

`approval.pending` has the call, its links, and the approval's `id`, `reason`, `approver` and `expires_at`.
`approval.expired` has the call, `id` and `approver`. `approval.decided` has the call, `id`, `approved`, `by`, any
`on_behalf_of`, `via`, `reason`, `status` and `code`. `outcome.unknown` has the call, and also comes after a crash.
`breaker.open` has `tool`, `tool.offline` has `tool` and `reason`, and `change.held` has `tool` and names the change.

"The call" is its `trace_id`, `tool`, `version`, `agent`, `session`, `user`, `tenant`, `intent`, `arguments` and any
`warnings`, as the audit keeps them: with no secret, and nothing that is masked from the record. `breaker.open` and
`tool.offline` come at most once in each five minutes for one tool, however many replicas notice.
"""

import base64
import hmac
import logging
import time
from typing import NamedTuple

from agentreach.approvals.links import ApprovalLinks
from agentreach.audit.follower import Follower, Poster, Undelivered
from agentreach.config.observability import WebhookSettings
from agentreach.core import codec
from agentreach.core.call import Statement
from agentreach.core.clock import HOUR, MINUTE, as_datetime
from agentreach.core.codec import Json, JsonObject
from agentreach.storage.approvals import ApprovalTable
from agentreach.storage.audit import AuditTable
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


def _call_in(record: JsonObject) -> JsonObject:
    call = {key: record.get(key) for key in _OF_THE_CALL}
    if warnings := record.get("warnings"):
        call["warnings"] = warnings
    return call


def events_of(record: JsonObject) -> list[Event]:
    """Returns the events in an audit record: a pending or decided approval, and an unknown outcome."""
    call = _call_in(record)
    approval, started, events = record.get("approval", {}), record["started"], []
    if "id" in approval:
        events.append(Event("approval.pending", approval["id"], started, approval | call))
    elif "approved" in approval:
        id, decided = approval["approval"], as_datetime(approval["at"]).isoformat()
        decision = {
            key: approval[key] for key in ("approved", "by", "on_behalf_of", "via", "reason") if key in approval
        }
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

    def __init__(self, store: Store, settings: WebhookSettings, links: ApprovalLinks) -> None:
        super().__init__(store, "webhook", Poster(settings, _TIMEOUT_SECONDS))
        self._store = store
        self._settings = settings
        self._outbox = Outbox(store)
        self._links = links
        self._holds = ApprovalTable(store)
        self._audit = AuditTable(store)
        self._expiries_until = 0.0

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
            has_links = any(event.type == "approval.pending" for event in events)
            await self.cursor.advance(batch, *self._letters(events), *(self._links.announcement() if has_links else ()))
        await self._queue_expiries()
        due = await self._outbox.due(_LETTERS)
        for letter in due:
            await self._deliver(self._with_links(letter))
        return len(due) == _LETTERS or bool(batch and batch.after.seq - batch.before.seq >= _ROWS)

    async def backlog(self) -> int:
        return await self._outbox.waiting()

    async def _queue_expiries(self) -> None:
        """Queues an event for each hold that has expired since the last look. The outbox drops any that it has had."""
        now = self._store.clock.now()
        for hold in await self._holds.expired_between(self._expiries_until, now):
            records = await self._audit.where("trace_id = ?", hold.call.trace_id)
            call = _call_in(records[0] if records else {"tool": hold.call.tool, "trace_id": hold.call.trace_id})
            data = {"id": hold.id, "approver": hold.call.approver, **call}
            await self.post(Event("approval.expired", hold.id, as_datetime(hold.deadline).isoformat(), data))
        self._expiries_until = now

    def _with_links(self, letter: QueuedEvent) -> QueuedEvent:
        """Adds a pending approval's links only as it is sent, so that the store never holds a link's token."""
        event = codec.decode(letter.body)
        if event["type"] != "approval.pending":
            return letter
        event["data"] |= self._links.of(event["data"]["id"], event["data"]["approver"])
        return letter._replace(body=codec.encode(event))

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
