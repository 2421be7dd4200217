import json
import logging
import sys

from agentreach.telemetry.setup import JsonFormatter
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


async def test_a_secret_in_any_librarys_extra_fields_is_hidden_from_any_handler(start, caplog):
    await start(credentials={"c": {"bearer": (secret := "tok-9f8e7d6c5b4a")}})
    extra = {"headers": {"x": [secret]}, "cause": ValueError(secret), "tries": 3}
    logging.getLogger("elsewhere").warning("failed", extra=extra)
    record = caplog.records[-1]
    assert (record.headers, record.cause, record.tries) == ({"x": ["[redacted]"]}, "[redacted]", 3)
    assert extra["headers"] == {"x": [secret]}


def test_an_unknown_level_is_refused_with_the_choices(monkeypatch):
    monkeypatch.setenv("REACH_LOG_LEVEL", "loud")
    assert "Choose from: debug, info" in reach("audit").stderr
