"""What the scripted models of these tests ask for: turns of (id, name, arguments)."""

import base64
from io import BytesIO

from PIL import Image

from tests.support.docs import examples, run_example


def picture(size=(1, 1), kind="PNG"):
    Image.new("RGB", size, "red").save(file := BytesIO(), kind)
    return file.getvalue()


PIXEL = picture()
PIXEL_BASE64 = base64.b64encode(PIXEL).decode()

FIND = ("c1", "find_tools", {"query": "where is my parcel"})
TRACK = ("c2", "call_tool", {"tool": "track_parcel", "arguments": {"order_id": "A1"}})
PHOTO = ("c3", "photo", {})
NOTE = ("c4", "note", {"config": "x"})
REFUND = ("c5", "refund", {"order_id": "A1"})
OTHER_REFUND = ("c6", "call_tool", {"tool": "refund", "arguments": {"order_id": "B2"}})

TOUR = [[FIND], [TRACK, PHOTO], [NOTE, REFUND, OTHER_REFUND]]


def confirm(approval):
    arguments = approval["arguments"] if isinstance(approval, dict) else approval.arguments
    return arguments == {"order_id": "A1"}


async def run_manual(heading, **names):
    code = examples("docs/frameworks.md", "python", heading)[0]
    return await run_example(code, confirm=confirm, request="Add a note, edit my orders and refund one", **names)


async def check_tour(shop, seen):
    """`seen` is the text of the model's last request."""
    for expected in ("Where a parcel is", "A1 is in Leeds", "noted", "refunded A1"):
        assert expected in seen
    assert shop.ran == ["note x", "refund A1"]
    assert await shop.pending() == []
