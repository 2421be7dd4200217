"""The manual's configs are valid, and its links lead somewhere."""

import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from agentreach import Progress, Reach
from agentreach.config import load
from tests.support.command import reach
from tests.support.docs import ROOT, examples, run_example
from tests.support.serving import serving

PAGES = sorted(
    str(page.relative_to(ROOT))
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.md")]
)


@pytest.mark.parametrize("page", PAGES)
def test_every_config_is_valid(page, tmp_path, monkeypatch):
    for text in examples(page, "yaml"):
        for name in re.findall(r"\$\{(\w+)\}", text):
            secret = re.search("KEY|TOKEN|SECRET|PASS|HOST|_ID|USER", name)
            monkeypatch.setenv(name, f"value-of-{name}" if secret else "http://127.0.0.1:1")
        (file := tmp_path / "reach.yaml").write_text(re.sub(r"\$\{file:(.*?)\}", r"\1", text), "utf-8")
        config = load.from_file(file)
        # Settings that name a file are checked where that adapter's tests run its example.
        if not re.search(r"\.(pem|py|crt|key)\b|DB|DATABASE", text):
            Reach(config)


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_heading(page):
    text = re.sub(r"^```.*?^```|`[^`\n]*`", "", (ROOT / page).read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        # `make docs` checks the headings that it generates.
        if anchor and "<!-- generated" not in target.read_text("utf-8"):
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(("page", "name"), [("docs/python.md", "outcome"), ("docs/reliability.md", "outcome")])
async def test_the_first_example_runs(page, name):
    assert (await run_example(examples(page, "python")[0]))[name].trace_id


def test_the_example_adapter_works_through_its_entry_point(tmp_path):
    (tmp_path / "my_package.py").write_text(examples("docs/architecture.md", "python")[0])
    (metadata := tmp_path / "my_package-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: my-package\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[agentreach.adapters]\necho = my_package:EchoAdapter\n")
    (tmp_path / "reach.yaml").write_text("tools: {hi: {input: {properties: {name: {}}}, echo: {greeting: Hi}}}")
    assert reach("call", "hi", '{"name": "you"}', cwd=tmp_path).stdout == "Hi, you\n"


def test_the_quick_start_and_the_readmes_embedding_work_word_for_word(tmp_path):
    page = "docs/quickstart.md"
    (tmp_path / "reach.yaml").write_text(examples(page, "yaml")[0])
    (tmp_path / "main.py").write_text(examples(page, "python")[0])
    for readme in ("README.md", "README.zh.md"):
        body = textwrap.indent(examples(readme, "python")[0], "    ")
        (tmp_path / f"{readme}.py").write_text(f"import asyncio\nasync def main():\n{body}asyncio.run(main())")
    script = f"{examples(page, 'sh')[0]}python3 main.py; python3 README.md.py; python3 README.zh.md.py"
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    order = '{"status":"shipped","tracking":"TRK-1"}'
    assert done.stdout.splitlines()[-5:] == [order, "forbidden", '{"refunded":true}', order, order]


def test_the_config_reference_describes_every_key():
    """A key that holds a named type is described by that type."""
    schema = json.loads((ROOT / "reach.schema.json").read_text("utf-8"))
    undescribed = [
        f"{name}.{key}"
        for name, kind in {"": schema, **schema["$defs"]}.items()
        for form in kind.get("anyOf", [kind])
        for key, field in form.get("properties", {}).items()
        if "description" not in field and "$ref" not in json.dumps(field)
    ]
    assert undescribed == []


async def test_the_examples_share_a_registry_in_which_each_agent_sees_its_own_tools():
    async with Reach.from_file(ROOT / "examples/reach.yaml") as engine:
        session = await engine.session(agent="support")
        assert {tool.name for tool in await session.catalog()} == {"list_orders", "query_order", "refund_order"}
        assert {"search_logs", "top_products", "send_email"} < {tool.name for tool in await engine.tools()}


async def test_the_example_of_context_runs(start):
    engine = await start(agents={"support": {}})
    names = await run_example(examples("docs/access.md", "python")[0], reach=engine)
    assert names["session"].context == {"order_ids": ["A1", "A2"]}
    assert names["token"]


async def test_the_examples_of_tasks_and_streams_run(start, capsys):
    following, streaming, defining = examples("docs/tasks.md", "python")
    engine = await start(
        tools={"export_orders": {"effect": "read", "task": {"wait": 0}, "mock": {"data": 1200, "delay": 0.01}}}
    )
    rebuilt = []

    async def rebuild(shard, keep):
        rebuilt.append((shard, keep))

    @engine.tool(effect="read")
    async def tail_log(lines: int):
        yield f"{lines} lines"

    await engine.register((await run_example(defining, rebuild=rebuild))["reindex"])
    session = await engine.session()
    assert (await run_example(following, session=session))["outcome"].data == 1200

    await run_example(streaming, session=session, Progress=Progress)
    assert capsys.readouterr().out.splitlines() == ["100 lines", '["100 lines"]']

    task = (await session.task((await session.call("reindex", {"shards": 2})).task.id, wait=None)).task
    await session.answer(task.id, {key: {"action": "accept", "content": {"keep": True}} for key in task.questions})
    assert (await session.task(task.id, wait=None)).data == "rebuilt"
    assert rebuilt == [(0, True), (1, True)]


async def test_the_example_provider_registers_its_tool(start):
    engine = await start(providers={"payments": {"key": "pay-key", "prefix": "pay_", "hosts": ["payments.internal"]}})
    async with serving(engine) as url:
        await run_example(examples("docs/registry.md", "python")[0], url=url, key="pay-key", serve_forever=engine.ready)
        assert [tool.name for tool in await engine.tools()] == ["pay_balance"]
