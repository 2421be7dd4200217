import asyncio
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import pytest
from pydantic import BaseModel, Field

from agentreach import BlockingReach, ConfigError, Declined, Work


class Address(BaseModel):
    city: str
    floor: int = 0


@dataclass
class Quote:
    day: date
    price: Decimal


class Reading(BaseModel):
    typed: float
    untyped: Any
    absent: float | None = None


@pytest.mark.parametrize(
    ("value", "data"),
    [
        (float("nan"), "NaN"),
        ({"a": [(1.5, float("-inf"))], "b": None}, {"a": [[1.5, "-Infinity"]], "b": None}),
        ([Decimal("sNaN"), Decimal("Infinity"), Decimal("1.5")], ["NaN", "Infinity", Decimal("1.5")]),
        ([np.float64("nan"), np.float32("inf"), np.int64(3)], ["NaN", "Infinity", 3]),
        (np.array([[1.0, np.nan]]), [[1.0, "NaN"]]),
        (Quote(date(2026, 1, 2), Decimal("NaN")), {"day": "2026-01-02", "price": "NaN"}),
        (
            Reading(typed=np.inf, untyped={"a": [np.nan]}),
            {"typed": "Infinity", "untyped": {"a": ["NaN"]}, "absent": None},
        ),
    ],
)
async def test_a_number_that_json_lacks_is_text_with_a_warning(start, value, data):
    reach = await start()

    @reach.tool(effect="read")
    async def returns():
        return value

    @reach.tool(effect="read")
    async def yields(work: Work):
        work.progress(1, total=float("inf"))
        yield value
        yield value

    session = await reach.session()
    for name, expected in (("returns", data), ("yields", [data, data])):
        outcome = await session.call(name)
        assert outcome.data == expected
        assert ["no NaN or infinity" in warning for warning in outcome.warnings] == [True]


async def test_null_and_the_word_nan_bring_no_warning(start):
    reach = await start()

    @reach.tool(effect="read")
    async def words():
        return [None, "NaN", Decimal("1e400")]

    assert (await (await reach.session()).call("words")).warnings == []


async def test_a_functions_hints_and_docstring_are_its_schema(start):
    reach = await start()

    @reach.tool(effect="read")
    async def quote(
        to: Address, day: date, json: Literal["a", "b"] = "a", units: Annotated[int, Field(ge=1)] = 1
    ) -> Quote:
        """Price of a delivery.

        Args:
            day: When it should
                arrive.
        """
        assert (to, json) == (Address(city="Oslo"), "a")
        return Quote(day, Decimal("1234567890123456789.10") * units)

    (spec,) = await reach.tools()
    assert (spec.description, spec.input["required"]) == ("Price of a delivery.", ["to", "day"])
    assert spec.input["properties"]["day"] == {
        "type": "string",
        "format": "date",
        "description": "When it should arrive.",
    }
    session = await reach.session()
    outcome = await session.call("quote", {"to": {"city": "Oslo"}, "day": "2027-03-09"})
    assert (outcome.data, outcome.warnings) == ({"day": "2027-03-09", "price": Decimal("1234567890123456789.10")}, [])
    assert (
        await session.call("quote", {"to": {"city": "Oslo"}, "day": "2027-03-09", "units": 0})
    ).error.code == "invalid_params"


async def test_a_lone_model_parameter_gives_the_arguments_and_a_blocking_function_runs_off_the_loop(start):
    reach = await start()

    @reach.tool
    def move(address: Address) -> Address:
        assert threading.current_thread() is not threading.main_thread()
        return address

    assert (await (await reach.session()).call("move", {"city": "Lima"})).data == {"city": "Lima", "floor": 0}


async def test_an_object_with_execute_is_a_tool(start):
    class Doubler:
        name, description = "double", "Twice a number"

        async def execute(self, n: int) -> int:
            return n * 2

    reach = await start()
    await reach.register(Doubler())
    assert (await (await reach.session()).call("double", {"n": 2**70})).data == 2**71


@pytest.mark.parametrize(
    ("error", "executed"), [(KeyError("sku"), "yes"), (SystemExit(1), "yes"), (Declined("no such sku"), "no")]
)
async def test_an_exception_ends_the_call_and_nothing_else(start, error, executed):
    reach = await start()

    @reach.tool
    def broken():
        raise error

    outcome = await (await reach.session()).call("broken")
    assert (outcome.error.code, outcome.error.executed) == ("upstream_error", executed)


@pytest.mark.parametrize("code", ["import no_such_module", "raise SystemExit('no_such_module')"])
async def test_a_python_source_that_does_not_load_is_a_config_error(start, tmp_path, code):
    (tmp_path / "tools.py").write_text(code)
    with pytest.raises(ConfigError, match=r"sources\.local: .*no_such_module"):
        await start(sources={"local": {"python": str(tmp_path / "tools.py")}})


def test_the_blocking_twin_has_the_same_methods():
    with BlockingReach(store="memory", routing={"model": "none"}) as reach:

        @reach.tool
        def delete_note(id: int) -> str:
            """Throw a note away."""
            return f"deleted {id}"

        session = reach.session("s")
        assert session.find("throw away my note").candidates[0].name == "delete_note"
        assert session.approve(session.call("delete_note", {"id": 1}).approval.id).data == "deleted 1"


async def test_time_stands_still_until_a_tools_last_question_is_answered(start, clock):
    reach, first = await start(clock=clock), asyncio.Event()

    @reach.tool(effect="read", description="Asks twice")
    async def book(work: Work):
        second = asyncio.create_task(work.ask("second"))
        await work.ask("first")
        work.progress(message="One is answered")
        first.set()
        return await second

    async def ask_user(form):
        await asyncio.sleep(0)
        if form["message"] == "second":
            await first.wait()
            clock.advance(1000)
            await asyncio.sleep(0)
        return {"action": "accept", "content": {"to": form["message"]}}

    assert (await (await reach.session()).use("book", {}, ask_user=ask_user)).data == {"to": "second"}


def _double(number: int, token: str, **rest):
    """Doubles a number."""
    return [2 * number, token]


class _Doubler:
    """Doubles a number."""

    async def __call__(self, number: int, **rest):
        return [2 * number, "host's"]


@pytest.mark.parametrize("target", [partial(_double, token="host's"), _Doubler()], ids=["partial", "object"])
async def test_any_callable_keeps_its_hints_and_what_it_has_fixed(start, target):
    reach = await start()
    reach.tool(name="double", effect="read")(target)
    (spec,) = await reach.tools()
    assert (spec.description, spec.input["properties"]) == ("Doubles a number.", {"number": {"type": "integer"}})
    assert (await (await reach.session()).call("double", {"number": "7", "token": "model's"})).data == [14, "host's"]
