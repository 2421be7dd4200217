import pytest
from pydantic import BaseModel


class Report(BaseModel):
    path: str


@pytest.fixture
def ran():
    return []


@pytest.fixture
def office(start, clock, ran):
    """Opens a Reach whose tools note in `ran` that they did."""

    async def office(**sections):
        reach = await start(clock=clock, **sections)

        @reach.tool(effect="read")
        async def sales(region: str = "all") -> list[dict]:
            """Sales figures by product"""
            ran.append("sales")
            return [{"product": "kettle", "units": 7, "buyer": None}, {"product": region, "units": 9}]

        @reach.tool(effect="write")
        async def report(rows: list[dict]) -> Report:
            """Write rows to a report"""
            ran.append("report")
            return Report(path=f"{len(rows)}.html")

        @reach.tool(effect="destructive")
        async def mail(email: str, attachment: str) -> str:
            """Send an email"""
            ran.append("mail")
            return f"{attachment} to {email}"

        @reach.tool(effect="read")
        async def echo(value):
            return value

        return reach

    return office


@pytest.fixture
def steps():
    return [
        {"id": "s", "tool": "sales"},
        {"id": "r", "tool": "report", "arguments": {"rows": {"$from": "s"}}},
        {"id": "m", "tool": "mail", "arguments": {"email": "bo@example.com", "attachment": {"$from": "r.path"}}},
    ]
