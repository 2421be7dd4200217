"""The manual's configs are valid, and its links lead somewhere."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from agentreach import Reach
from agentreach.config import load
from tests.support.command import reach
from tests.support.docs import ROOT, examples, run_example

PAGES = sorted(str(page.relative_to(ROOT)) for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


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
        if anchor:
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
