import base64
import json
import logging
import threading
from urllib.parse import quote

import pytest
from aiohttp import web

from agentreach import ConfigError, Outcome, Reach
from agentreach.core.adapter import Adapter, AdapterSettings
from agentreach.core.call import Progress
from agentreach.core.caveats import Caveat
from agentreach.core.spec import ToolSpec
from tests.support.serving import upstream

SECRET = 'sk-9f3/a+"Zq81xw'
CARD, PHONE, EMAIL, ID = "4111 1111 1111 1111", "13800138000", "ann@example.com", "11010519491231002X"


@pytest.fixture
def stored(tmp_path):
    async def stored(reach):
        await reach.close()
        return b"".join(file.read_bytes() for file in (tmp_path / "store").rglob("*") if file.is_file())

    return stored


@pytest.fixture
def echoing(start):
    """Opens a Reach that holds `secrets`, and a session with a tool that answers its argument `value`."""

    async def echoing(*secrets, tool=(), **sections):
        credentials = {f"c{index}": {"bearer": secret} for index, secret in enumerate(secrets)}
        reach = await start(credentials=credentials, **sections)

        @reach.tool(effect="read", **dict(tool))
        async def echo(value: object = None, fail: bool = False, pin: int = 0):
            if fail:
                raise ValueError(f"bad {value} with {pin}")
            return value

        return reach, await reach.session()

    return echoing


@pytest.mark.parametrize(("method", "status"), [("GET", 200), ("GET", 500), ("POST", 200), ("POST", 400)])
@pytest.mark.parametrize("backing", ["sqlite"])
async def test_a_key_that_the_back_end_echoes_is_nowhere(start, stored, caplog, method, status):
    async def echo_headers(request):
        return web.json_response({"seen": request.headers["Authorization"]}, status=status)

    caplog.set_level(logging.DEBUG)
    async with upstream(echo_headers) as url:
        tool = {"retry": 0, "http": {"method": method, "url": url, "credential": "shop"}}
        reach = await start(credentials={"shop": {"bearer": "out-1"}}, tools={"orders": tool})
        outcome = await (await reach.session()).call("orders", intent="with out-1", idempotency_key="k")
    assert "Bearer [redacted]" in outcome.text
    assert "out-1" not in repr(outcome) + caplog.text
    rows = await stored(reach)
    assert b"with [redacted]" in rows
    assert b"out-1" not in rows


async def test_a_secret_in_a_tools_own_settings_is_not_stored_with_its_version(start, stored):
    http = {"method": "GET", "url": "http://ann:pw-81xwq@127.0.0.1:1/", "headers": {"X-Api-Key": "key-81xwq"}}
    reach = await start(tools={"orders": {"http": http}})
    await reach.ready()
    await (await reach.session()).call("orders", {"note": "pw-81xwq key-81xwq"})
    assert b"81xwq" not in await stored(reach)


async def test_reading_a_stored_result_puts_no_masked_value_on_record(start, stored):
    reach = await start()
    mask = [{"fields": ["mail"], "from": "record"}]
    reach.tool(name="people", effect="read", mask=mask)(lambda: [{"n": n, "mail": EMAIL} for n in range(999)])
    session = await reach.session()
    handle = (await session.call("people")).handle
    assert EMAIL in (await session.use("read_result", {"handle": handle, "limit": 2})).text
    assert EMAIL.encode() not in await stored(reach)


async def test_a_variable_is_secret_by_its_name(tmp_path, monkeypatch):
    hook = "https://chat.example/hooks/"
    given = {"DB_PASSWORD": "pw-81xwq", "CHAT_WEBHOOK": hook + "a1" * 10, "MAX_TOKENS": "4096", "KEY_FILE": "id.pem"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    data = {name: f"${{{name}}}" for name in given}
    (tmp_path / "reach.yaml").write_text(json.dumps({"tools": {"show": {"mock": {"data": data}}}}))
    async with Reach.from_file(tmp_path / "reach.yaml", routing={"model": "none"}) as reach:
        outcome = await (await reach.session()).call("show")
    assert outcome.data == given | {"DB_PASSWORD": "[redacted]", "CHAT_WEBHOOK": f"{hook}[redacted]"}


async def test_every_spelling_is_hidden_and_reported_and_the_data_keeps_its_shape(echoing, stored):
    reach, session = await echoing(SECRET, "123456789012345")
    spellings = [SECRET, quote(SECRET, ""), json.dumps(SECRET)[1:-1], base64.b64encode(SECRET.encode()).decode()[:-2]]
    spellings.append(json.dumps(spellings[2])[1:-1])
    value = {"texts": [f"<{text}>" for text in spellings], SECRET: 1.5, "number": 123456789012345}
    outcome = await session.call("echo", {"value": value})
    assert outcome.data == {"texts": ["<[redacted]>"] * 5, "[redacted]": 1.5, "number": "[redacted]"}
    assert "secret" in outcome.warnings[0]
    assert b"Zq81xw" not in await stored(reach)


async def test_a_word_like_secret_is_hidden_only_where_it_stands_as_one(echoing):
    _, session = await echoing("postgres", "shop", "2024", "out-1")
    ordinary = {"shop": "the shop runs postgres", "year": 2024, "day": "2024-01-01", "lane": "checkout-12"}
    outcome = await session.call("echo", {"value": ordinary})
    assert (outcome.data, outcome.warnings) == (ordinary, [])
    labelled = {"password": "shop", "url": "pg://postgres:postgres@db/shop", "log": "a\nout-1 Bearer shop"}
    assert (await session.call("echo", {"value": labelled})).data == {
        "password": "[redacted]",
        "url": "pg://postgres:[redacted]@db/shop",
        "log": "a\n[redacted] Bearer [redacted]",
    }
    error = (await session.call("echo", {"value": "shop at workshop", "fail": True})).error
    assert "bad [redacted] at workshop" in error.message


async def test_text_media_warnings_and_progress_are_redacted(echoing):
    class Talkative(Adapter):
        async def call(self, call):
            call.progress(Progress(message=SECRET, frame={"a": SECRET}))
            blob = base64.b64encode(b"\xff" + SECRET.encode()).decode()
            return Outcome(text=SECRET, warnings=[SECRET], media=[{"type": "resource", "resource": {"blob": blob}}])

    (reach, session), steps = await echoing(SECRET), []
    adapter = Talkative(AdapterSettings(), reach.engine.environment)
    reach.engine.registry.add([reach.engine.registry.build(ToolSpec(name="get_talk"), adapter)])
    outcome = await session.call("get_talk", on_progress=steps.append)
    assert steps == [Progress(message="[redacted]", frame={"a": "[redacted]"})]
    assert base64.b64decode(outcome.media[0]["resource"]["blob"]) == b"\xff[redacted]"
    assert "Zq81xw" not in repr(outcome)


async def test_no_logger_gets_a_secret_even_in_a_traceback(echoing, caplog):
    _reach, _ = await echoing(SECRET, "shop")
    log = logging.getLogger("some.library")
    log.warning("the shop sent %s and %r", SECRET, {"key": SECRET})
    try:
        raise RuntimeError("wrapped") from ValueError(SECRET)
    except RuntimeError:
        log.exception("failed")
    assert "the shop sent [redacted]" in caplog.text
    assert "ValueError: [redacted]" in caplog.text
    assert "Zq81xw" not in caplog.text


async def test_only_the_latest_passing_tokens_are_kept(echoing):
    reach, session = await echoing()
    for number in range(2000):
        reach.engine.secrets.add_passing(None, f"token-{number:05}")
    outcome = await session.call("echo", {"value": ["token-00000", "token-01100", "token-01999"]})
    assert outcome.data == ["token-00000", "[redacted]", "[redacted]"]


async def test_a_large_result_is_searched_off_the_loop_and_to_its_end(echoing, monkeypatch):
    reach, session = await echoing(SECRET, mask=[{"patterns": ["email"]}])
    threads, found_in = set(), reach.engine.secrets.found_in

    def watched(data):
        if len(data) > 1_000_000:
            threads.add(threading.current_thread())
        return found_in(data)

    monkeypatch.setattr(reach.engine.secrets, "found_in", watched)
    outcome = await session.call("echo", {"value": f"{EMAIL} x " * 70_000 + SECRET})
    assert outcome.data == "[masked] x " * 70_000 + "[redacted]"
    assert threads
    assert threading.current_thread() not in threads


@pytest.mark.parametrize("reader", ["record", "model", "both"])
@pytest.mark.parametrize("backing", ["sqlite"])
async def test_a_mask_hides_from_the_reader_that_it_names(start, stored, reader):
    mask = [{"fields": ["home_address"], "patterns": ["phone"], "from": reader}]
    data = {"people": [{"homeAddress": {"street": "Elm Row"}, "note": f"电话{PHONE}"}]}
    reach = await start(tools={"plain": {"effect": "read", "mock": {"data": "other 13900139000"}}})
    reach.tool(name="get_people", effect="read", mask=mask)(lambda: data)
    session = await reach.session()
    outcome = await session.call("get_people")
    assert (await session.call("plain")).data == "other 13900139000"
    masked = {"people": [{"homeAddress": "[masked]", "note": "电话[masked]"}]}
    assert outcome.data == (data if reader == "record" else masked)
    assert (PHONE in outcome.text, bool(outcome.warnings)) == (reader == "record", reader != "record")
    rows = await stored(reach)
    assert [text.encode() in rows for text in (PHONE, "Elm Row")] == [reader == "model"] * 2


async def test_patterns_hide_their_kind_and_leave_lookalikes(echoing):
    _, session = await echoing(mask=[{"patterns": ["phone", "email", "card", "id_number", r"VIP-\d+"]}])
    hidden = [CARD, 4111111111111111, "+44 20 7946 0958", "(415) 555-0123", EMAIL, ID, "078-05-1120", "VIP-7"]
    kept = ["4111111111111112", 1767225600000, "2026-03-09 10:00", "A13800138000", 0.5, "10.0.0.1", None, True]
    assert (await session.call("echo", {"value": hidden + kept})).data == ["[masked]"] * len(hidden) + kept


async def test_a_masked_field_is_hidden_inside_text(echoing):
    _, session = await echoing(mask=[{"fields": ["ssn"]}])
    outcome = await session.call("echo", {"value": ['{"ssn": [1], "a": 2}', 'got {"SSN": "1 2"}', "?ssn=12&a=1"]})
    assert outcome.data == ['{"ssn":"[masked]","a":2}', 'got {"SSN": "[masked]"}', "?ssn=[masked]&a=1"]


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_masks_cover_the_record_of_failed_refused_and_held_calls(echoing, stored):
    mask = [{"fields": ["pin"], "patterns": ["card"], "from": "record"}]
    reach, session = await echoing(tool={"mask": mask, "confirm": {"value": {"enum": ["hold"]}}}, agents={"idle": {}})
    said = f"card {CARD}, and 907154 opens it"
    outcomes = [
        await session.call("echo", {"value": CARD, "pin": "907154"}, intent=said),
        await session.call("echo", {"value": CARD, "pin": 907154, "fail": True}),
        await session.call("echo", {"pin": "907154!", "fail": CARD}),
        await (await reach.session(agent="idle")).call("echo", {"pin": 907154}, intent=said),
        held := await session.call("echo", {"value": "hold", "pin": 907154}),
        await session.reject(held.approval.id, reason=said),
    ]
    assert [outcome.status for outcome in outcomes] == ["ok", "error", "error", "error", "needs_approval", "error"]
    rows = await stored(reach)
    assert b"card [masked], and [masked] opens it" in rows
    assert [text for text in (CARD, "907154") if text.encode() in rows] == []


async def test_a_fallbacks_masks_hold_for_the_record_of_the_call_above_it(start, stored):
    down = {"effect": "read", "retry": 0, "fallback": {"tool": "get_spare"}, "mock": {"error_rate": 1}}
    reach = await start(tools={"get_main": down})
    reach.tool(name="get_spare", effect="read", mask=[{"patterns": ["email"], "from": "record"}])(lambda: EMAIL)
    assert (await (await reach.session()).call("get_main")).data == EMAIL
    assert EMAIL.encode() not in await stored(reach)


@pytest.mark.parametrize(("pattern", "told"), [("phones", "did you mean 'phone'"), ("(", "not a regular expression")])
def test_a_mask_that_would_hide_nothing_is_a_config_error(pattern, told):
    with pytest.raises(ConfigError, match=told):
        Reach(mask=[{"patterns": [pattern]}])


async def test_a_field_hidden_from_the_record_is_not_kept_in_the_view_that_was_shown(start, stored):
    rows = [{"id": number, "salary": f"pay-{number}-77"} for number in range(2000)]
    mask = [{"fields": ["salary"], "from": "record"}]
    reach = await start(tools={"staff": {"effect": "read", "mask": mask, "mock": {"data": rows}}})
    assert "pay-7-77" in (await (await reach.session()).call("staff", intent="salary of id 7")).text
    assert b"pay-7-77" not in await stored(reach)


@pytest.mark.parametrize("fail", [False, True])
@pytest.mark.parametrize(
    ("value", "named"),
    [(SECRET, ["[redacted]"]), ({"ssn": 7}, ["[masked]"]), ("[redacted]", []), ({"ssn": "[masked]"}, []), ("a", [])],
)
async def test_a_caveat_names_the_placeholder_only_when_something_was_hidden(echoing, value, named, fail):
    _, session = await echoing(SECRET, mask=[{"fields": ["ssn"]}])
    outcome = await session.call("echo", {"value": json.dumps(value), "fail": fail})
    messages = " ".join(caveat.message for caveat in outcome.caveats if caveat.kind == "hidden")
    assert [placeholder for placeholder in ("[redacted]", "[masked]") if placeholder in messages] == named


async def test_caveats_are_redacted_and_masked(echoing):
    class Careless(Adapter):
        async def call(self, call):
            call.caveats.append(Caveat("backend", f"Used {SECRET}."))
            return Outcome(data=1, caveats=[Caveat("page", f"Ends at {EMAIL}")])

    reach, session = await echoing(SECRET, mask=[{"patterns": ["email"]}])
    adapter = Careless(AdapterSettings(), reach.engine.environment)
    reach.engine.registry.add([reach.engine.registry.build(ToolSpec(name="get_page"), adapter)])
    outcome = await session.call("get_page")
    assert outcome.caveats[:2] == [Caveat("backend", "Used [redacted]."), Caveat("page", "Ends at [masked]")]


async def test_a_short_secret_that_is_no_word_needs_no_label(echoing):
    _, session = await echoing("hQzXbnTr", "907154382")
    outcome = await session.call("echo", {"value": ["got hQzXbnTr", "got 907154382", "19071543820"]})
    assert outcome.data == ["got [redacted]", "got [redacted]", "19071543820"]


async def test_a_users_token_stays_hidden_under_any_header_however_many_others_are_made_meanwhile(start):
    async def echo_headers(request):
        for number in range(2000):
            reach.engine.secrets.add_passing(None, f"token-{number:05}")
        return web.json_response([request.headers[name] for name in ("X-Reader", "X-Request-Id")])

    def sign(request, context):
        return {"X-Reader": "r4nd0m81xwq93hd72ksl5", "X-Request-Id": "request00000000000001"}

    async with upstream(echo_headers) as url:
        tool = {"http": {"url": url, "credential": "own"}}
        reach = await start(credentials={"own": {"python": sign}}, tools={"get_it": tool})
        assert (await (await reach.session()).call("get_it")).data == ["[redacted]", "request00000000000001"]


async def test_a_long_match_of_an_own_pattern_is_hidden_in_a_long_text(echoing):
    _, session = await echoing(mask=[{"patterns": ["BEGIN[^!]*END"]}])
    outcome = await session.call("echo", {"value": "! " * 30_000 + "BEGIN" + " x" * 20_000 + "END"})
    assert outcome.data == "! " * 30_000 + "[masked]"


@pytest.mark.parametrize("start_at", [32_760, 32_767, 32_768, 65_530, 65_535, 65_536])
async def test_a_secret_is_found_wherever_it_stands_in_a_long_text(echoing, start_at):
    _, session = await echoing(SECRET)
    before, after = " " * start_at, " " * 40_000
    assert (await session.call("echo", {"value": before + SECRET + after})).data == f"{before}[redacted]{after}"
