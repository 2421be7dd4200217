"""The manual's examples, with local servers in place of the ones that they name."""

import yaml

from tests.support.docs import examples
from tests.support.mcp_guarded import Guarded, signed_in
from tests.support.mcp_sdk_server import serving_sdk
from tests.support.mcp_upstream import Upstream, command
from tests.support.node import npm_program
from tests.support.serving import free_port, listener, url_of


def example(heading, **settings):
    config = yaml.safe_load(examples("docs/adapters/mcp.md", "yaml", heading)[0])
    [source] = config["sources"].values()
    source["mcp"] |= settings
    return config


async def test_a_local_server(start, tmp_path):
    (tmp_path / "docs").mkdir()
    (note := tmp_path / "docs" / "note.txt").write_text("温度", "utf-8")
    reach = await start(**example("A local server", command=npm_program("server-filesystem", "docs"), cwd=tmp_path))
    await reach.engine.registry.ready()
    assert (await (await reach.session()).call("files_read_text_file", {"path": str(note)})).data == {"content": "温度"}
    assert "files_move_file" not in reach.engine.registry.tools


async def test_a_remote_server_sees_only_its_own_credential(serve, start):
    server = Upstream()
    config = example("A remote server", url=await serve(server.over_http))
    config["credentials"]["tracker"]["bearer"] = "out-1"
    reach = await start(**config, agents={"clerk": {"key": "in-1-agent-key-0123456789", "grants": [{"tools": ["*"]}]}})
    assert (await (await reach.session(agent="clerk")).call("tracker_echo")).ok
    assert {headers["Authorization"] for headers in server.headers} == {"Bearer out-1"}
    assert "in-1" not in str(server.headers)


async def test_resources_and_prompts(start):
    async with serving_sdk(sock := listener()):
        reach = await start(**example("Resources and prompts", url=f"{url_of(sock)}/mcp"))
        session = await reach.session(agent="reader")
        assert (await session.call("notes_resources/list")).ok
        assert (await session.call("notes_resources/read", {"uri": "notes://public/a"})).ok
        assert not (await session.call("notes_resources/read", {"uri": "notes://index"})).ok
        await reach.close()


async def test_sign_in_with_a_client_registered_beforehand(serve, connect):
    origin = await serve(guarded := Guarded())
    settings = example("Sign-in", url=f"{origin}/mcp")["sources"]["wiki"]["mcp"]
    settings["oauth"] |= {"issuer": origin, "redirect_uri": (callback := f"http://127.0.0.1:{free_port()}/callback")}
    await signed_in(connect, settings)
    assert [guarded.asked[key] for key in ("client_id", "scope", "redirect_uri")] == ["reach", "pages.read", callback]


async def test_stateful_servers(start):
    reach = await start(**example("Stateful servers", command=command()))
    for name in "ab":
        assert (await (await reach.session(name)).call("browser_state")).data["calls"] == ["state"]
