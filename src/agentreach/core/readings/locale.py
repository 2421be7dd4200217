"""Where and when the user is, as the host put it in the session's context."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, time, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from agentreach.core.readings.text import Unreadable


@dataclass(frozen=True, slots=True)
class Locale:
    context: Mapping[str, Any]
    timestamp: float

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self.timestamp, self.zone)

    @property
    def zone(self) -> tzinfo | None:
        name = str(self.context.get("timezone") or "")
        try:
            if name.startswith(("+", "-")):
                return time.fromisoformat(f"00:00{name}").tzinfo
            return ZoneInfo(name) if name else UTC
        except (KeyError, ValueError, OSError):
            raise Unreadable(
                "the host set the session's timezone to neither a name like Asia/Shanghai nor an offset like +08:00. "
                "Write it in ISO 8601"
            ) from None

    @property
    def region(self) -> str | None:
        region = self.context.get("region")
        return str(region) if region else None
