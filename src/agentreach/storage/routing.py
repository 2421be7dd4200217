"""The tables that routing learns from: past requests, counts of calls, and cached model outputs."""

import hmac
from collections.abc import Awaitable, Callable, Mapping, Sequence

import msgspec
from msgspec import Struct

from agentreach.core.call import Statement
from agentreach.core.clock import DAY
from agentreach.storage.database import placeholders
from agentreach.storage.sessions import notes_quota
from agentreach.storage.store import Store

PER_TOOL = 20
PER_AGENT = 5000
PER_SCOPE = 100

_PRIVATE_LIFETIME = 7 * DAY
# Private lessons are among a session's notes. ";" sorts just after ":".
_PRIVATE = "session_notes WHERE scope = ? AND topic > 'lesson:' AND topic < 'lesson;'"

# Feedback outlasts what was only inferred from calls. Within each kind, the oldest go first.
_TRIM = """
    DELETE FROM lessons WHERE serial IN (
        SELECT serial FROM lessons WHERE {} ORDER BY taught DESC, serial DESC LIMIT 100 OFFSET ?
    )
"""


class Lesson(Struct, frozen=True):
    """A past request and the tool that the request meant."""

    request: str
    tool: str
    taught: bool
    """True for feedback, and false for a search that was followed by a call."""
    instead_of: str | None
    """The tool that was wrongly put first."""
    at: float


class LessonTable:
    """Stores lessons, either for a whole agent or for one session alone."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._private_quota = notes_quota(store)

    async def of(self, agent: str | None, known: Mapping[bytes, Lesson]) -> dict[bytes, Lesson]:
        """Returns an agent's lessons by their encrypted form, oldest first. Lessons in `known` are not decrypted."""
        rows = await self._store.database.read(
            "SELECT lesson FROM lessons WHERE agent = ? ORDER BY serial", agent or ""
        )
        return {
            sealed: known.get(sealed) or msgspec.convert(self._store.vault.open(sealed), Lesson) for (sealed,) in rows
        }

    def add(self, agent: str | None, lesson: Lesson, scope: str) -> list[Statement]:
        """Returns the statements that add an agent's lesson, which the caller with `scope` taught.

        Feedback replaces all lessons for the same request.
        """
        agent, vault = agent or "", self._store.vault
        digest = self._digest(lesson)
        replaced = [("DELETE FROM lessons WHERE agent = ? AND digest = ?", (agent, digest))] if lesson.taught else []
        return [
            *replaced,
            (
                "INSERT INTO lessons (agent, digest, tool, taught, lesson, scope) VALUES (?, ?, ?, ?, ?, ?) "
                "ON CONFLICT DO NOTHING",
                (agent, digest, lesson.tool, int(lesson.taught), vault.seal(lesson), scope),
            ),
            (_TRIM.format("agent = ? AND tool = ?"), (agent, lesson.tool, PER_TOOL)),
            (_TRIM.format("agent = ?"), (agent, PER_AGENT)),
            self._store.signals.signal(lessons_topic(agent)),
        ]

    async def private(self, scope: str) -> list[Lesson]:
        """Returns the lessons that only this scope's searches use, oldest first."""
        rows = await self._store.database.look_up(
            f"SELECT note FROM {_PRIVATE} AND expires > ? ORDER BY expires, topic", scope, self._store.clock.now()
        )
        return [msgspec.convert(self._store.vault.open(sealed), Lesson) for (sealed,) in rows]

    def add_private(self, scope: str, lesson: Lesson) -> list[Statement]:
        """Returns the statements that add a lesson for one scope.

        A request keeps one lesson of each kind. Feedback replaces both kinds, and is the last to be trimmed.
        """
        inferred, taught = (f"lesson:{kind}:{self._digest(lesson)}" for kind in (0, 1))
        newest = f"SELECT topic FROM {_PRIVATE} ORDER BY SUBSTR(topic, 1, 8) DESC, expires DESC LIMIT {PER_SCOPE}"
        self._private_quota.add(scope, len(sealed := self._store.vault.seal(lesson)))
        return [
            ("DELETE FROM session_notes WHERE scope = ? AND topic = ?", (scope, inferred)),
            (
                "INSERT INTO session_notes (scope, topic, note, expires) VALUES (?, ?, ?, ?) "
                "ON CONFLICT (scope, topic) DO UPDATE SET note = excluded.note, expires = excluded.expires",
                (
                    scope,
                    taught if lesson.taught else inferred,
                    sealed,
                    lesson.at + _PRIVATE_LIFETIME,
                ),
            ),
            (f"DELETE FROM {_PRIVATE} AND topic NOT IN ({newest})", (scope, scope)),
        ]

    def remove(self, agent: str | None, tool: str | None) -> list[Statement]:
        """Returns the statements that delete an agent's lessons for one tool, or for all tools if `tool` is None."""
        return [
            ("DELETE FROM lessons WHERE agent = ? AND tool = COALESCE(?, tool)", (agent or "", tool)),
            self._store.signals.signal(lessons_topic(agent)),
        ]

    def listen(self, agent: str | None, changed: Callable[[], Awaitable[object]]) -> None:
        """Has `changed` called soon after any process changes the agent's lessons."""
        self._store.signals.listen(lessons_topic(agent), changed)

    def _digest(self, lesson: Lesson) -> str:
        key = self._store.vault.key_for("lessons")
        return hmac.new(key, lesson.request.casefold().encode(), "sha256").hexdigest()


def lessons_topic(agent: str | None) -> str:
    """Returns the signal that tells every process that an agent's lessons have changed."""
    return f"lessons:{agent or ''}"


_KEPT_UNUSED = 90 * DAY
_ADD = """
    INSERT INTO tool_usage VALUES (?, ?, ?, ?)
    ON CONFLICT (agent, tool) DO UPDATE SET calls = tool_usage.calls + excluded.calls, expires = excluded.expires
"""


class UsageTable:
    """Counts how often each agent has called each tool."""

    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("tool_usage")

    async def of(self, agent: str | None) -> dict[str, int]:
        """Returns an agent's number of calls, by tool."""
        rows = await self._store.database.read("SELECT tool, calls FROM tool_usage WHERE agent = ?", agent or "")
        return {row[0]: row[1] for row in rows}

    async def add(self, counts: Mapping[str | None, Mapping[str, int]]) -> None:
        """Adds numbers of calls, given by agent and then by tool."""
        expires = self._store.clock.now() + _KEPT_UNUSED
        # In one order, so that two processes cannot deadlock on each other's rows.
        rows = sorted((agent or "", *count, expires) for agent, calls in counts.items() for count in calls.items())
        if rows:
            await self._store.database.write(*((_ADD, row) for row in rows))

    async def remove(self, agent: str | None, tool: str | None) -> None:
        """Deletes an agent's count for one tool, or for all tools if `tool` is None."""
        await self._store.database.change(
            "DELETE FROM tool_usage WHERE agent = ? AND tool = COALESCE(?, tool)", agent or "", tool
        )


_ROWS_PER_READ = 200


class ModelOutputs:
    """Caches the vectors and example requests that models have made for routing.

    An output is found by its maker and its source text. Both may reveal a request, so only a keyed hash is stored.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("model_outputs")

    async def get(self, maker: str, texts: Sequence[str]) -> dict[str, bytes]:
        """Returns the cached outputs by text, and postpones their expiry. Texts with no output are left out."""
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
        """Caches outputs, given by the text that each was made from."""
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
