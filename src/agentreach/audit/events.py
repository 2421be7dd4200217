"""What the webhook tells of. A call's events come from its audit record, where secrets and masked values are hidden."""

from typing import NamedTuple

from agentreach.core import codec
from agentreach.core.clock import MINUTE, as_datetime
from agentreach.core.codec import Json, JsonObject

_QUIET_SECONDS = 5 * MINUTE
_OF_THE_CALL = ("trace_id", "tool", "version", "agent", "session", "intent", "arguments")


class Event(NamedTuple):
    type: str
    occasion: Json
    """The same in every process that sees the same thing happen."""
    timestamp: str
    data: JsonObject

    @property
    def id(self) -> str:
        return f"evt_{codec.digest([self.type, self.occasion])[:32]}"

    def body(self) -> bytes:
        return codec.encode({"id": self.id, "type": self.type, "timestamp": self.timestamp, "data": self.data})


def alert(type: str, subject: str, detail: JsonObject, now: float) -> Event:
    """A held change is told of once. Trouble that comes and goes is told of once in each five minutes."""
    occasion = detail if type == "change.held" else now // _QUIET_SECONDS
    return Event(type, [subject, occasion], as_datetime(now).isoformat(), {"tool": subject, **detail})


def events_of(record: JsonObject) -> list[Event]:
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
