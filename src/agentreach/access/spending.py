"""The stage that enforces grants' `limits`, which count calls or add up an argument.

A call that provably did not run gets its charge back, and a call in doubt stays charged. A replay or a cached read
costs nothing, and a negative amount counts as 0. A call with no user, tenant or plain number, where the limit needs
one, is `forbidden`.

A held call needs room when it is held, and is charged when it is approved. If the room has gone by then, it does not
run. Each step of a plan is charged. A fallback is also charged to the limits of the tool that it stands in for. A
sub-agent's call is also charged to the delegating agents' limits on that tool, and counts for the outermost session.

A new `max` keeps what is spent, while new `tools`, `tags` or `where` start a new count. Erasing a user removes the
user's counts, and leaves the tenant's and the agent's.

Each limit is a sliding window, exact to 18 decimal places across all processes on the store, and exactly `max` passes.
`per: agent` is one count over all tenants. `reach check` reports a `sum` that does not fit a tool. `GET
/v1/admin/limits` lists what is spent, for an auditor, with the filters `tenant` and `user`.
"""

import math
import re
import secrets
from collections.abc import Awaitable, Iterator, Sequence
from decimal import Decimal

from agentreach.access.conditions import ABSENT, argument, breach, twin
from agentreach.access.grants import Grants
from agentreach.core import codec
from agentreach.core.call import Call, Proceed
from agentreach.core.errors import CallError
from agentreach.core.grant import Grant
from agentreach.core.outcome import Outcome
from agentreach.core.spending import Charge, Counter, Limit
from agentreach.storage.spending import SpendingTable
from agentreach.storage.store import Store
from agentreach.text.plurals import counted

_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]{1,100}(\.[0-9]{1,100})?")


class Spending:
    """The stage that charges a call to its limits just before the call runs, and gives the charge back if it does not.

    It needs `call.grant` and the final arguments. A held call is charged when it is approved, so a hold that is
    rejected or expires costs nothing, and several holds cannot pass a limit together.
    """

    def __init__(self, grants: Grants, store: Store) -> None:
        self._grants = grants
        self._store = store
        self.table = SpendingTable(store)

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        if not (call.grant.limits or call.caller.above or call.route == "fallback" or call.charges):
            return proceed(call)
        charges = self._charges(call)
        return self._charged(call, proceed, charges) if charges else proceed(call)

    async def check(self, call: Call) -> list[Charge]:
        """Refuses a call that is about to be held if its limits have no room, so that nobody is asked in vain.

        Returns:
            The charges of the calls that this call is the fallback of, which its hold must keep.
        """
        if (charges := self._charges(call)) and (unfit := await self.table.first_unfit(charges)):
            raise await self._spent(unfit)
        return list(self._inherited(call))

    async def _charged(self, call: Call, proceed: Proceed, charges: Sequence[Charge]) -> Outcome:
        call.mark("limits")
        id = secrets.token_hex(12)
        try:
            if not (unfit := await self.table.spend(id, charges)):
                outcome = await proceed(call)
        except CallError as error:
            if error.executed == "no":
                self._give_back(id)
            raise
        except BaseException:
            if not (call.sent or call.attempts):
                self._give_back(id)
            raise
        if unfit:
            raise await self._spent(unfit)
        # A saved plan that has paused goes on later without passing here again, so it keeps its charge.
        is_paused = not outcome.error and bool(outcome.steps or outcome.approval)
        if call.replay_of or (outcome.executed == "no" and not is_paused):
            self._give_back(id)
        return outcome

    def _give_back(self, id: str) -> None:
        # Commits keep their order, so this one is made no later than the audit row that the caller's answer waits for.
        self._store.commit_eventually(*self.table.give_back(id))

    def _charges(self, call: Call) -> list[Charge]:
        """Returns one charge for each count that the call adds to."""
        if call.route == "poll":
            return []
        charges = sorted([*self._inherited(call), *self._own(call)], key=lambda charge: Decimal(charge.amount))
        for charge in charges:
            if Decimal(charge.amount) > Decimal(charge.counter.max):
                message = f"This call alone is over {_described(charge.counter)}. Waiting will not help. Tell the user."
                raise CallError("rate_limited", message)
        return list({charge.key: charge for charge in charges}.values())

    def _inherited(self, call: Call) -> Iterator[Charge]:
        """Yields the charges of the calls that a fallback stands in for."""
        yield from call.charges
        if call.route == "fallback" and call.parent:
            yield from self._inherited(call.parent)
            yield from self._own(call.parent)

    def _own(self, call: Call) -> Iterator[Charge]:
        """Yields the charges under the call's grant, and under those of each agent that delegated to its caller."""
        agent = call.caller.agent
        yield from _under(call, agent, call.grant)
        for outer in {link.agent for link in call.caller.above} - {agent}:
            grants = self._grants.covering(outer, call.tool)
            for grant in [grant for grant in grants if _admits(grant, call)][:1] or grants:
                yield from _under(call, outer, grant)

    async def _spent(self, charge: Charge) -> CallError:
        left, wait = await self.table.room(charge)
        state = f"has only {left:f} left" if left else "is used up"
        message = f"Not run: {_described(charge.counter)} {state}. Try again in {counted(math.ceil(wait), 'second')}."
        return CallError("rate_limited", message, retry_after=wait)


def _admits(grant: Grant, call: Call) -> bool:
    return not any(breach(argument(call, path), rule, call.caller.context) for path, rule in grant.where.items())


def _under(call: Call, agent: str | None, grant: Grant) -> Iterator[Charge]:
    """Yields a call's charges under one grant. A key leaves out the maximum, so changing that forgets nothing."""
    if not grant.limits:
        return
    identity = grant.model_dump(mode="json", include={"tools", "tags", "where"}, exclude_defaults=True)
    # Of two limits that share a count, the lower comes last, and so is the one that is kept.
    for limit in sorted(grant.limits, key=lambda limit: limit.cap.amount, reverse=True):
        amount, period = limit.cap
        owner = _owner(call, limit)
        counter = Counter(agent, grant.tools + grant.tags, limit.sum, f"{amount:f}", period, limit.per, *owner)
        session = call.caller.origin.key_scope if limit.per == "session" else None
        key = codec.digest([agent, identity, limit.sum, period, limit.per, session or owner])
        yield Charge(key, counter, str(_amount(call, grant, limit.sum)) if limit.sum else "1")


def _owner(call: Call, limit: Limit) -> tuple[str | None, str | None, str | None]:
    """Returns the tenant, user and session that own the call's count under a limit, each None if it does not."""
    caller = call.caller.origin
    if limit.per in ("user", "tenant") and getattr(caller, limit.per) is None:
        message = f"This tool has a limit for each {limit.per}, and the host has set no {limit.per} for this session."
        raise CallError("forbidden", message)
    return (
        None if limit.per == "agent" else caller.tenant,
        caller.user if limit.per in ("user", "session") else None,
        caller.session if limit.per == "session" else None,
    )


def _amount(call: Call, grant: Grant, path: str) -> Decimal:
    """Returns the argument that a limit adds up. A negative amount counts as nothing."""
    summed = [limit.sum for limit in grant.limits if limit.sum]
    if other := twin(call, path, [*summed, *grant.where, *grant.bind]):
        raise CallError(
            "forbidden", f"'{other[:100]}' is another spelling of '{path}', which has a limit. Leave it out."
        )
    value = argument(call, path)
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    if is_number or (isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value)):
        # A float counts as the decimal that it is sent as, so 0.1 and 0.2 come to exactly 0.3.
        amount = Decimal(str(value) if isinstance(value, float) else value)
        if amount.is_finite():
            return max(amount, Decimal(0))
    fault = "must be given" if value is ABSENT else "must be a plain number, such as 12.50"
    raise CallError("forbidden", f"This call is not allowed: '{path}' {fault}, because a limit adds it up.")


def _described(counter: Counter) -> str:
    what = f"on '{counter.sum}' of {counter.max}" if counter.sum else f"of {counted(Decimal(counter.max), 'call')}"
    return f"the {counter.per}'s limit {what} per {counter.period}"
