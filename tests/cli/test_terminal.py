"""The command at a terminal, and in a pipe."""

import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from wcwidth import width

from tests.support.command import REACH, reach

CONFIG = """
routing: {model: none}
tools:
  weather: {description: "查询一个城市未来七天的天气预报，包括气温、降水和风力", effect: read, mock: {data: clear}}
  refund: {mock: {data: refunded}}
sources:
  local: {python: tools.py}
"""
TOOLS = """
import asyncio
from agentreach import Work, tool

@tool(effect="read", timeout=100)
async def export(work: Work):
    work.progress(1, 2, "half")
    await asyncio.sleep(100)

@tool(effect="read")
def sky():
    return "clear"
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "reach.yaml").write_text(CONFIG, "utf-8")
    (tmp_path / "tools.py").write_text(TOOLS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "50")


@contextmanager
def terminal(*arguments):
    """Yields the process, with `until(text)`, which gives the screen so far, and `type(keys)`."""
    ours, theirs = pty.openpty()
    process, screen = subprocess.Popen([*REACH, *arguments], stdin=theirs, stdout=theirs, stderr=theirs), bytearray()
    os.close(theirs)

    def until(text):
        while text.encode() not in screen:
            screen.extend(os.read(ours, 4096))
        return screen.decode(errors="ignore")

    process.until, process.type = until, lambda keys: os.write(ours, keys)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def test_a_held_call_is_put_to_the_person():
    with terminal("call", "refund") as process:
        process.until("Run refund with {}?")
        process.type(b"y\n")
        process.until("refunded")
        assert process.wait() == 0


@pytest.mark.parametrize(("tool", "shown"), [("local_export", "local_export 1 of 2, half"), ("refund", "[y/N]")])
def test_ctrl_c_ends_long_work_or_a_question_without_a_traceback(tool, shown):
    with terminal("call", tool) as process:
        process.until(shown)
        time.sleep(0.3)  # Python misses a signal that comes between a prompt and its read.
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.until("Interrupted.")
        assert process.wait() == 130


def test_a_table_fits_the_terminal_and_its_tools_are_then_completed():
    def completed():
        asking = {"_REACH_COMPLETE": "bash_complete", "COMP_WORDS": "reach call ", "COMP_CWORD": "2"}
        script = Path(sys.executable).with_name("reach")
        lines = subprocess.check_output([script], env={**os.environ, **asking}, text=True).split()
        return [line.removeprefix("plain,") for line in lines]

    assert completed() == ["refund", "weather"]
    with terminal("tools") as process:
        assert max(map(width, process.until("风力").splitlines())) <= 50
    assert completed() == ["local_export", "local_sky", "refund", "weather"]
    assert "_REACH_COMPLETE" in reach("completion", "zsh").stdout


def test_a_closed_pipe_ends_it_quietly():
    with subprocess.Popen([*REACH, "tools"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("tool", ["weather", "local_sky"])
def test_a_call_starts_no_unrelated_source_and_needs_none_of_their_variables(tmp_path, tool):
    others = '  noisy: {mcp: {command: [touch, started]}}\n  billing: {openapi: {spec: "${UNSET_SPEC}"}}\n'
    (tmp_path / "reach.yaml").write_text(CONFIG + others, "utf-8")
    result = reach("call", tool)
    assert (result.stdout, result.stderr, (tmp_path / "started").exists()) == ("clear\n", "", False)


def test_a_call_still_falls_back_to_a_sources_tool(tmp_path):
    failing = "  radar: {effect: read, retry: 0, mock: {error_rate: 1}, fallback: {tool: local_sky}}\nsources:"
    (tmp_path / "reach.yaml").write_text(CONFIG.replace("sources:", failing), "utf-8")
    assert "clear" in reach("call", "radar").stdout


def test_a_function_that_calls_other_tools_still_has_their_sources(tmp_path):
    (tmp_path / "reach.yaml").write_text(f"{CONFIG}  other: {{python: other.py}}\n", "utf-8")
    relay = "@tool\nasync def relay(session: Session):\n    return (await session.call('local_sky')).data\n"
    (tmp_path / "other.py").write_text(f"from agentreach import Session, tool\n{relay}")
    assert reach("call", "other_relay").stdout == "clear\n"
