"""A vendor refuses the whole conversation over one image that is too large, mislabelled or damaged."""

import base64
import random
from io import BytesIO

import pytest
from PIL import Image

from tests.integrations.shop import picture
from tests.support.recorder import recording


@pytest.fixture
def shown(start):
    """`await shown(content)` gives what Anthropic's model is sent for a tool that answers with that "PNG"."""

    async def shown(content, **options):
        async with recording() as server:
            server.reply(content, "image/png")
            session = await (await start(tools={"look": {"http": {"url": server.url}}})).session()
            call = {"type": "tool_use", "id": "c1", "name": "look", "input": {}}
            return (await session.respond("anthropic", call, **options)).messages[0]["content"][0]["content"]

    return shown


async def test_a_tall_image_is_scaled_down_and_the_model_is_told(shown):
    text, image = await shown(picture((90, 9000)))

    assert Image.open(BytesIO(base64.b64decode(image["source"]["data"]))).size == (20, 2000)
    assert "90x9000 pixels is shown at 20x2000" in text["text"]


async def test_a_heavy_image_is_compressed(shown):
    Image.frombytes("RGB", (1200, 1200), random.Random(0).randbytes(3 * 1200**2)).save(noise := BytesIO(), "BMP")

    _, image = await shown(noise.getvalue())

    assert len(image["source"]["data"]) <= 5_000_000 < len(base64.b64encode(noise.getvalue()))


@pytest.mark.parametrize(("kind", "label"), [("JPEG", "image/jpeg"), ("GIF", "image/png")])
async def test_the_label_is_true_to_the_content(shown, kind, label):
    _, image = await shown(picture(kind=kind))

    sent = Image.open(BytesIO(base64.b64decode(image["source"]["data"])))
    assert image["source"]["media_type"] == sent.get_format_mimetype() == label


async def test_a_damaged_image_and_any_image_for_a_text_only_model_are_named_instead(shown):
    for text in (await shown(picture((300, 300))[:100]), await shown(picture(), images=False)):
        assert text.endswith("[An attachment that you cannot be shown: image/png]")
