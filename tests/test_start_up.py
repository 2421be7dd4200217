"""Heavy libraries and the extras are imported only by the features that use them."""

import json
import subprocess
import sys

import pytest

HEAVY = {"numpy", "mcp", "mcp_types", "opentelemetry"}
EXTRAS = {
    *("grpc", "google", "zeep", "lxml", "asyncpg", "asyncmy", "asyncssh", "redis", "websockets"),
    *("huggingface_hub", "onnx", "onnxruntime", "safetensors", "sentencepiece", "tokenizers"),
    *("langchain", "langchain_core", "langgraph", "agents", "pydantic_ai"),
}

EMBEDDED = """
from agentreach import BlockingReach
with BlockingReach(store="memory", tools={"ping": {"effect": "read", "mock": {"data": 1}}}) as reach:
    assert reach.session().call("ping").ok
"""
COMMAND = """
import contextlib, sys
from agentreach.cli import main
sys.argv = ["reach", *%r]
with contextlib.suppress(SystemExit):
    main()
"""


def modules_after(program, folder):
    program += "\nimport json, sys\nprint()\nprint(json.dumps(list(sys.modules)))"
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *output, modules = done.stdout.splitlines()
    return set(json.loads(modules)), "".join(output)


def test_an_embedded_call_imports_no_heavy_library(tmp_path):
    assert not modules_after(EMBEDDED, tmp_path)[0] & (HEAVY | EXTRAS)


def test_a_call_from_the_command_line_imports_no_heavy_library(tmp_path):
    (tmp_path / "reach.yaml").write_text("tools: {ping: {effect: read, mock: {data: pong}}}")
    modules, output = modules_after(COMMAND % ["call", "ping"], tmp_path)
    assert output == "pong"
    assert not modules & (HEAVY | EXTRAS)


def test_the_server_imports_no_heavy_library(tmp_path):
    assert not modules_after("import agentreach.server.app", tmp_path)[0] & (HEAVY | EXTRAS)


@pytest.mark.parametrize(
    "program", [COMMAND % ["--help"], "from agentreach import Adapter, provide"], ids=["help", "adapter and provider"]
)
def test_the_engine_is_imported_only_to_run_it(program, tmp_path):
    assert not modules_after(program, tmp_path)[0] & {"agentreach.engine", *HEAVY, *EXTRAS}
