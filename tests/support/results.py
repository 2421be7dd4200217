"""Large results, and a model's way of paging through them."""

import json
import re

from agentreach.core import codec

CITIES = ["Oslo", "Lima", "Pune", "Kyiv", "Accra"]


def orders(count=900):
    return [
        {
            "id": f"A{1000 + n}",
            "status": "refunded" if n in (17, 301) else "paid" if n % 3 else "shipped",
            "total": 9100.5 if n == 77 else n * 37 % 500 / 4,
            "currency": "EUR",
            "customer": {"name": f"Customer {n % 200}", "city": CITIES[n % 5]},
            "items": [{"sku": f"S{(n + item) % 60}", "units": item + 1} for item in range(n % 3 + 1)],
            "self_url": f"https://shop.example/orders/A{1000 + n}{{/item}}",
        }
        for n in range(count)
    ]


def canned(name, data, **settings):
    return {"name": name, "description": "A canned result", "effect": "read", "mock": {"data": data}, **settings}


def next_request(text):
    """The arguments of `read_result` that a page's last line asks for, or None at the end."""
    found = re.search(r"Next: read_result (\{.*\})\]$", text.rpartition("\n")[2])
    return found and json.loads(found[1])


def body(text):
    page, _, note = text.rpartition("\n")
    return page if re.match(r"\[(Lines|Rows|Part of line) \d", note) else text


async def pages(session, text):
    """`text` and every page after it, without their notes."""
    found = [body(text)]
    while request := next_request(text):
        text = (await session.use("read_result", request)).text
        found.append(body(text))
    return found


def rows_of(pages):
    return [row for page in pages for row in codec.decode(page)]
