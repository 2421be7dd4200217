"""Files as people save them, in folders as people name them."""

import sqlite3
from contextlib import closing

import pytest

from agentreach import ConfigError, Reach
from agentreach.config import load

FILES = {
    "reach.yaml": """
routing: {model: none}
operator_key: ${file:key.txt}
tools:
  stock: {description: "库存", sql: {url: "sqlite:///shop.db", query: "SELECT n FROM stock"}}
sources:
  local: {python: tools.py}
  shop: {openapi: {spec: api.yaml, base_url: "http://127.0.0.1:1"}}
""",
    "key.txt": "admin-key\n",
    "tools.py": "from agentreach import tool\n@tool\ndef hello():\n    return '你好'\n",
    "api.yaml": "openapi: 3.0.3\npaths:\n  /orders: {$ref: '订单 1.yaml'}\n",
    "订单 1.yaml": "get: {operationId: orders, summary: 订单}\n",
}


@pytest.mark.parametrize("name", ["my tools", "工具", "a#1", "100%25", "why?", "${HOME} [x]"])
async def test_windows_files_work_in_a_folder_of_any_name(tmp_path, name):
    (folder := tmp_path / name).mkdir()
    for file, text in FILES.items():
        (folder / file).write_text(text, "utf-8-sig", newline="\r\n")
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        database.execute("CREATE TABLE stock AS SELECT 4 AS n")
    async with Reach.from_file(folder / "reach.yaml") as reach:
        session = await reach.session()
        assert reach.identity.by_key("admin-key")
        assert (await session.call("stock")).data == [{"n": 4}]
        assert (await session.call("local_hello")).data == "你好"
        assert "订单" in (await session.describe("shop_orders")).description
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```yaml\ntools: {}\n```\n", ":1: this line has a Markdown fence"),
        ("tools:\n  a:\n    mock:\u00a0{}\n", ":3: this line has a no-break"),
        ("tools:\n\u3000a: {mock: {}}\n", ":2: this line is indented with no-break or full-width"),
        ("tools:\n  a:\n    description：天气\n    mock: {}\n", ":3: this line has a full-width colon"),
    ],
)
def test_a_character_that_only_looks_right_is_named(tmp_path, text, cause):
    (tmp_path / "reach.yaml").write_text(text, "utf-8")
    with pytest.raises(ConfigError, match=cause):
        load.from_file(tmp_path / "reach.yaml")
