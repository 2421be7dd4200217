"""The cache stage: a read that opts in is answered from memory, and only ever to the caller who made it."""

from cachetools import TLRUCache

from agentreach.core import codec
from agentreach.core.call import Call, Proceed
from agentreach.core.caveats import Caveat
from agentreach.core.clock import Clock
from agentreach.core.outcome import Outcome
from agentreach.results.replays import ago

_BYTES = 32 * 1024 * 1024
_CACHED = "this result is from the cache."


class Cache:
    """Keeps recent results of the reads that set `cache`, within a fixed amount of memory."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._entries: TLRUCache[str, tuple[bytes, float, float, str], float] = TLRUCache(
            _BYTES,
            ttu=lambda _, entry, now: now + entry[1],
            timer=clock.now,
            getsizeof=lambda entry: len(entry[0]) + 300,
        )

    async def answer(self, seconds: float, call: Call, proceed: Proceed) -> Outcome:
        """The stage: returns a cached result, or runs the call and caches a success for `seconds`.

        It needs the final arguments. On a hit, it adds a caveat that gives the result's age.
        """
        # Only the joined result is kept, since a single page is stored without the way to the next.
        if call.route == "page":
            return await proceed(call)
        # The context is part of who is calling: a credential may be signed with it.
        key = codec.digest(
            [call.caller.scope, call.tool.name, call.arguments, call.tool.version, dict(call.caller.context)]
        )
        key += str(call.options.pages or 1)
        if call.accounts:
            # A user who connects another account must not get what was read with the first.
            key += "".join(account.id for account in call.accounts.values())
        if entry := self._entries.get(key):
            call.cached = True
            fetched = ago(self._clock.now() - entry[2])
            call.caveats.insert(
                0, Caveat("replayed", f"This call already ran {fetched}, and nothing ran now: {_CACHED}")
            )
            return Outcome.from_json(codec.decode(entry[0]))
        outcome = await proceed(call)
        if outcome.ok and not call.fell_back and len(encoded := codec.encode(outcome)) < _BYTES // 8:
            self._entries[key] = encoded, seconds, self._clock.now(), call.caller.scope
        return outcome

    def forget_callers(self, scopes: set[str]) -> None:
        """Drops the results of erased callers."""
        for key in list(self._entries):
            if (entry := self._entries.get(key)) and entry[3] in scopes:
                self._entries.pop(key, None)
