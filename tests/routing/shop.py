"""A small catalogue, and short ways to search it."""


def tool(name, description, **settings):
    return {"name": name, "description": description, "effect": "read", "mock": {"data": name}, **settings}


def taking(**arguments):
    properties = {name: {"type": "string", "description": text} for name, text in arguments.items()}
    return {"type": "object", "properties": properties, "required": list(arguments)}


TOOLS = [
    tool("query_order", "Status and tracking number of one order", input=taking(order_id="")),
    tool("cancel_order", "Cancel an order that has not shipped"),
    tool("inventory_query", "查询商品库存"),
    tool("getWeatherForecast", "Rain, wind and temperature for the coming days", category="outdoors"),
    tool("send_sms", "Send a text message to a customer", tags=["messaging"]),
    tool("convert", "Convert an amount", input=taking(target="The currency to change into")),
]
TWINS = [tool("north_report", "Monthly sales report"), tool("south_report", "Monthly sales report")]
AGENTS = {name: {"grants": [{"tools": ["*"]}]} for name in ("ann", "bob")}


async def opened(start, *tools, routing=None, **sections):
    reach = await start(routing={"model": "none"} | (routing or {}), **sections)
    await reach.register(*(tools or TOOLS))
    return reach


async def names(session, text, **options):
    return [candidate.name for candidate in (await session.find(text, **options)).candidates]


async def first(session, text, **options):
    return next(iter(await names(session, text, **options)), None)
