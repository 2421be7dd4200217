"""What has been spent under grants' limits: one row for each call and limit, which lasts for the limit's period.

SQLite has no decimal type. So an amount is stored as three integers: its whole part, its first nine decimal places and
its next nine. The database can then add amounts up exactly, in the same transaction that records a new one.

Charges are also summed in buckets of two minutes, by when they expire. Only the bucket that is expiring now has to be
added up charge by charge, so a call under a limit of a million a day costs little more than one under a limit of ten.
"""

import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import chain

import msgspec

from agentreach.core import codec
from agentreach.core.call import Statement
from agentreach.core.model import WINDOWS
from agentreach.core.spending import Charge, Counter
from agentreach.storage.store import Store

_PART = 10**9
_TOTALS = ", ".join(f"CAST(COALESCE(SUM({part}), 0) AS BIGINT) AS {part}" for part in ("whole", "nanos", "attos"))
_CARRIED = f"(nanos + attos / {_PART})"
_INTEGERS = "CAST(? AS BIGINT), CAST(? AS BIGINT), CAST(? AS BIGINT)"
_BUCKET_SECONDS = 120
_BUCKET = f"ROUND(expires / {_BUCKET_SECONDS} + 0.4999999) * {_BUCKET_SECONDS}"
"""The end of a charge's bucket. SQLite may have no CEIL."""
_SPENT = f"""
SELECT {_TOTALS} FROM (
    SELECT whole, nanos, attos FROM spending_buckets WHERE key = ? AND expires > ?
    UNION ALL SELECT whole, nanos, attos FROM spending WHERE key = ? AND expires > ? AND expires < ? AND {_BUCKET} <= ?
) AS unexpired
"""
_FULL = f"""
SELECT CAST(? AS TEXT) AS key FROM ({_SPENT}) AS spent
WHERE (whole + {_CARRIED} / {_PART}, {_CARRIED} % {_PART}, attos % {_PART}) > ({_INTEGERS})
"""
_TO_BUCKETS = f"""
INSERT INTO spending_buckets SELECT key, {_BUCKET}, {{0}}whole, {{0}}nanos, {{0}}attos FROM spending WHERE id = ?
ON CONFLICT (key, expires) DO UPDATE SET whole = spending_buckets.whole + excluded.whole,
    nanos = spending_buckets.nanos + excluded.nanos, attos = spending_buckets.attos + excluded.attos
"""
_ADD, _SUBTRACT = map(_TO_BUCKETS.format, "+-")
_PAGE = 1000
_ROW = f"(?, ?, {_INTEGERS}, CAST(? AS DOUBLE PRECISION), ?, ?, ?)"


class SpendingTable:
    """Adds charges up over sliding windows, exactly, for all the processes on a store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        store.expires("spending")
        store.expires("spending_buckets")

    async def spend(self, id: str, charges: Sequence[Charge]) -> Charge | None:
        """Records all the charges under `id`. If one does not fit, records none and returns that charge."""
        now = self._store.clock.now()
        full, values = _full(charges, now)
        rows = ",".join([_ROW] * len(charges))
        insert = f"INSERT INTO spending SELECT * FROM (VALUES {rows}) AS charges WHERE NOT EXISTS ({full})"
        inserted = chain.from_iterable(_row(id, charge, now) for charge in charges)
        keys, *_ = await self._database.write((full, values), (insert, (*inserted, *values)), (_ADD, (id,)))
        return next((charge for charge in charges if keys and charge.key == keys[0][0]), None)

    async def first_unfit(self, charges: Sequence[Charge]) -> Charge | None:
        """Returns a charge for which there is no room now, or None. Nothing is recorded."""
        full, values = _full(charges, self._store.clock.now())
        keys = await self._database.read(full, *values)
        return next((charge for charge in charges if keys and charge.key == keys[0][0]), None)

    async def room(self, charge: Charge) -> tuple[Decimal, float]:
        """Returns what is left of a charge's limit, and the seconds until the charge will fit."""
        now, cap = self._store.clock.now(), _units(charge.counter.max)
        [parts] = await self._database.read(_SPENT, *_unexpired(charge.key, now))
        excess = (spent := _joined(*parts)) + _units(charge.amount) - cap
        return _decimal(max(cap - spent, 0)), await self._expiry_of(charge.key, excess, now) - now

    def give_back(self, id: str) -> list[Statement]:
        """Returns the statements that remove the charges recorded under `id`."""
        return [(_SUBTRACT, (id,)), ("DELETE FROM spending WHERE id = ?", (id,))]

    async def totals(self, tenant: str | None, user: str | None, limit: int) -> list[tuple[Counter, Decimal]]:
        """Returns what is spent of each count, latest first. A `tenant` or a `user` narrows the list."""
        given = {column: value for column, value in (("tenant", tenant), ("user_id", user)) if value is not None}
        test = "".join(f" AND {column} = ?" for column in given)
        latest = "SELECT counter FROM spending AS last WHERE last.key = spending.key ORDER BY expires DESC LIMIT 1"
        rows = await self._database.read(
            f"SELECT ({latest}), {_TOTALS} FROM spending WHERE expires > ?{test} "
            f"GROUP BY key ORDER BY MAX(expires) DESC, key LIMIT {limit:d}",
            self._store.clock.now(),
            *given.values(),
        )
        return [(msgspec.json.decode(counter, type=Counter), _decimal(_joined(*parts))) for counter, *parts in rows]

    async def erase(self, user: str, tenant: str | None) -> None:
        """Deletes a user's own counts. A tenant's or an agent's counts name no user, and keep what the user spent."""
        own, values = "FROM spending WHERE user_id = ? AND COALESCE(tenant, '') = ?", (user, tenant or "")
        buckets = f"DELETE FROM spending_buckets WHERE key IN (SELECT key {own})"
        await self._database.write((buckets, values), (f"DELETE {own}", values), synced=True)

    async def _expiry_of(self, key: str, units: int, now: float) -> float:
        """Returns the time by which so much of a count will have expired."""
        select = "SELECT expires, whole, nanos, attos FROM spending WHERE key = ? AND expires > ? ORDER BY expires"
        expires, offset = now, 0
        while units > 0 and (rows := await self._database.read(f"{select} LIMIT {_PAGE} OFFSET {offset}", key, now)):
            for expires, *parts in rows:
                if (units := units - _joined(*parts)) <= 0:
                    return float(expires)
            offset += _PAGE
        return expires


def _unexpired(key: str, now: float) -> tuple[object, ...]:
    """Returns the values for `_SPENT`. A bucket that ends after `edge` holds no charge that has expired."""
    edge = now + _BUCKET_SECONDS
    return key, edge, key, now, edge + 1, edge


def _full(charges: Sequence[Charge], now: float) -> Statement:
    """Returns the query for the keys of the charges that do not fit."""
    values = (
        (each.key, *_unexpired(each.key, now), *_parts(_units(each.counter.max) - _units(each.amount)))
        for each in charges
    )
    return " UNION ALL ".join([_FULL] * len(charges)), tuple(chain.from_iterable(values))


def _row(id: str, charge: Charge, now: float) -> tuple[object, ...]:
    counter = charge.counter
    expires = now + WINDOWS[counter.period]
    return id, charge.key, *_parts(_units(charge.amount)), expires, counter.tenant, counter.user, codec.as_json(counter)


def _units(amount: str) -> int:
    """Returns an amount in units of its eighteenth decimal place. Anything finer is rounded up."""
    return math.ceil(Fraction(Decimal(amount)) * _PART**2)


def _parts(units: int) -> tuple[int, int, int]:
    return units // _PART**2, units // _PART % _PART, units % _PART


def _joined(whole: int, nanos: int, attos: int) -> int:
    return (whole * _PART + nanos) * _PART + attos


def _decimal(units: int) -> Decimal:
    whole, fraction = divmod(units, _PART**2)
    return Decimal(f"{whole}.{fraction:018d}".rstrip("0"))
