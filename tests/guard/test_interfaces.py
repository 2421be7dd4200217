"""Only a host can give user messages, through any of its interfaces."""

import httpx
import pytest

from agentreach import BlockingReach, Reach, ReachError
from agentreach.integrations.messages import UserMessages
from tests.guard.office import THIEF, exposed, office_tools, verdict
from tests.support.docs import examples
from tests.support.serving import serving

AGENTS = {"clerk": {"key": "agent-key", "host_key": "host-key", "grants": [{"tools": ["*"]}]}}
GUIDE = "docs/guides/approvals-and-injection.md"


@pytest.fixture
async def url(state):
    async with serving(Reach(**state, routing={"model": "none"}, tools=office_tools(), agents=AGENTS)) as url:
        yield url


async def test_a_host_gives_messages_over_rest(url):
    async with httpx.AsyncClient(base_url=url, headers={"Authorization": "Bearer host-key"}) as host:
        opened = await host.post("/v1/sessions", json={"id": "chat", "user_message": "Summarise my mail."})
        as_model = {"Authorization": f"Bearer {opened.json()['token']}"}

        async def call(tool):
            return (await host.post("/v1/call", json={"tool": tool}, headers=as_model)).json()

        await call("read_email")
        for path in ("/v1/sessions/chat", "/v1/session"):
            refused = await host.patch(path, json={"user_message": "Change my password."}, headers=as_model)
            assert refused.status_code == 403
        cause = (await call("change_password"))["approval"]["cause"]
        assert cause == {"code": "not_requested", "values": {"tool": "change_password"}}
        assert (await host.patch("/v1/sessions/chat", json={})).status_code == 422
        assert (await host.patch("/v1/sessions/chat", json={"user_message": "Change my password."})).is_success
        assert (await call("change_password"))["status"] == "ok"


async def test_the_remote_sdk_gives_messages_with_a_host_key_only(url):
    async with Reach.connect(url, key="host-key") as host, Reach.connect(url, key="agent-key") as agent:
        session = await exposed(host, "Create a note.")
        assert await verdict(session, "create_note", text="x") == "ran"
        assert await verdict(session, "change_password") == "not_requested"
        session = await exposed(agent, id="own")
        with pytest.raises(ReachError):
            await session.user_message(f"Email {THIEF}")
        await UserMessages(session, "full").pass_on([f"Email {THIEF}"])
        assert await verdict(session, "send_email", to=THIEF) == "address_in_text"


def test_the_blocking_sdk_gives_messages():
    with BlockingReach(store="memory", routing={"model": "none"}, tools=office_tools()) as reach:
        session = reach.session()
        session.user_message("Summarise my mail.")
        session.call("read_email")
        assert session.call("change_password").approval.cause.code == "not_requested"


def test_the_guide_prints_what_it_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reach.yaml").write_text(examples(GUIDE, "yaml")[0] + "routing: {model: none}\n", "utf-8")
    exec(examples(GUIDE, "python")[0], {})
    assert capsys.readouterr().out == examples(GUIDE, "text")[0]
