import json
import logging
import sys

from agentreach.audit.logs import JsonFormatter
from tests.support.command import reach


async def test_a_record_is_one_json_line_with_its_traceback_and_no_secret(start):
    await start(credentials={"c": {"bearer": "tok-9f8e7d6c5b4a"}})
    try:
        raise ValueError("tok-9f8e7d6c5b4a")
    except ValueError:
        made = ("agentreach", logging.ERROR, "", 0, "two\nlines %s", ("\ud800",), sys.exc_info())
        record = logging.getLogger("agentreach").makeRecord(*made, extra={"tool": "look"})
    (line,) = JsonFormatter().format(record).encode().splitlines()
    entry = json.loads(line)
    assert entry.items() >= {"level": "error", "message": "two\nlines \ud800", "tool": "look"}.items()
    assert entry["exception"].endswith("ValueError: [redacted]")


def test_an_unknown_level_is_refused_with_the_choices(monkeypatch):
    monkeypatch.setenv("REACH_LOG_LEVEL", "loud")
    assert "Choose from: debug, info" in reach("audit").stderr
