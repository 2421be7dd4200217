"""The monitoring routes: statistics, Prometheus metrics, and the readiness check for load balancers."""

from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct

from agentreach.server.http import Request, Response
from agentreach.server.routes import Routes, operators, per_tenant
from agentreach.telemetry.stats import LONGEST_DAYS, Period, Regression, Totals

routes = Routes()

_READERS = per_tenant(operators("auditor", "metrics"))
_BUSIEST = 6


class StatisticsQuery(Struct, forbid_unknown_fields=True):
    """The period and the tool to report on."""

    days: Annotated[int, Meta(ge=1, le=LONGEST_DAYS)] = 7
    tool: str | None = None
    utc_offset: Annotated[int, Meta(ge=-12, le=14)] = 0
    """Hours east of UTC, for where a day begins."""


class ToolTotals(Struct):
    """One tool's statistics."""

    name: str
    totals: Totals


class Overview(Struct):
    """The tools that need attention, and the busiest tools."""

    tools: int
    open_breakers: list[str]
    offline: list[str]
    jumps: list[Regression]
    failing: list[ToolTotals]
    """The tools that failed most of their calls in the last 24 hours."""
    busiest: list[ToolTotals]
    """Over the last seven days."""


@routes.add("GET", "/v1/admin/figures", _READERS)
async def figures(request: Request, query: StatisticsQuery) -> Period:
    """Get success, rework, latency and tokens saved over time, for all tools or one."""
    await request.reach.engine.stats.refresh()
    return await request.reach.engine.stats.of(request.principal.tenant).period(
        query.days, query.tool, query.utc_offset
    )


@routes.add("GET", "/v1/admin/overview", _READERS)
async def overview(request: Request) -> Overview:
    """See which tools need attention, and which are the busiest. A tenant's operator sees the tools that it used."""
    reach, tenant = request.reach, request.principal.tenant
    await reach.engine.stats.refresh()
    stats, tools = reach.engine.stats.of(tenant), reach.engine.registry.tools
    week = await stats.week("tool")
    shown = tools if tenant is None else {name: tools[name] for name in week if name in tools}
    return Overview(
        tools=len(tools),
        open_breakers=[
            name for name in await reach.engine.observability.open_breakers() if tenant is None or name in shown
        ],
        offline=[name for name, tool in shown.items() if not reach.engine.registry.online(tool)],
        jumps=await stats.regressions(),
        failing=[ToolTotals(*each) for each in (await stats.failing()).items() if each[0] in tools],
        busiest=[ToolTotals(*each) for each in islice(week.items(), _BUSIEST)],
    )


@routes.add("GET", "/metrics", operators("metrics"))
async def metrics(request: Request) -> Response:
    """Read the metrics of all this server's workers, in Prometheus' text format."""
    text = await request.reach.engine.observability.metrics()
    return Response(text, content_type=b"text/plain; version=0.0.4; charset=utf-8")


@routes.add("GET", "/readyz", None)
async def ready(request: Request) -> Response:
    """Check that this replica can record and count calls. If it cannot, the answer is 503 and names what is down."""
    if lacking := await request.reach.engine.store.unavailable():
        return Response.json({"status": "unavailable", "down": lacking}, 503)
    return Response.json({"status": "ready"})
