"""The command and ssh adapters."""

import asyncio
import os
import sys
from pathlib import Path

import asyncssh
import pytest

from agentreach import ConfigError, Reach
from tests.support.daemons import is_running
from tests.support.serving import until

INPUT = {"type": "object", "properties": {"a": {}, "b": {}, "order": {"enum": ["-r", "-n"]}, "n": {"default": 3}}}
WORDS = ["printf", "[%s]"]


@pytest.fixture(params=["command", "ssh"])
def place(request):
    return request.param, request.getfixturevalue("sshd") if request.param == "ssh" else {}


@pytest.fixture
async def reach(start):
    return await start(store="memory")


@pytest.fixture
def run(place, reach):
    kind, where = place

    async def run(argv, arguments=None, **settings):
        tool = {"name": "run", "input": INPUT, "effect": "read", "retry": 0, kind: {**where, "argv": argv, **settings}}
        await reach.register(tool)
        return await (await reach.session()).call("run", arguments)

    return run


local = pytest.mark.parametrize("place", ["command"], indirect=True)
remote = pytest.mark.parametrize("place", ["ssh"], indirect=True)


async def test_each_value_is_one_argument_that_no_shell_reads(run):
    values = ["a b", "; echo x", "$(echo x) `echo x` $HOME", "'", "\\'\"", "*", "~", "", "\n", "{b}"]

    outcome = await run([*WORDS, "{a}"], {"a": values})

    assert (outcome.data, outcome.warnings) == ("".join(f"[{value}]" for value in values), [])


@local
@pytest.mark.parametrize(
    ("word", "arguments"),
    [
        ("{a}", {"a": "--output=x"}),
        ("{a}", {"a": -9}),
        ("{a}", {"a": ["x", "-r"]}),
        ("{a}{b}", {"a": "", "b": "-r"}),
        ("{a}.txt", {"a": "-r"}),
        ("--{a}", {"a": "force"}),
        ("{a}", {"a": "x\0y"}),
        ("{a}", {"a": "x" * 3_000_000}),
    ],
)
async def test_a_value_that_would_be_an_option_or_fits_no_command_line_is_refused(run, word, arguments):
    error = (await run([*WORDS, word], arguments)).error

    assert (error.code, error.executed) == ("invalid_params", "no")


@local
async def test_a_dash_is_allowed_where_the_operator_has_made_it_safe(run):
    outcome = await run([*WORDS, "--depth={a}", "{order}", "--", "{a}"], {"a": "-1", "order": "-r"})

    assert outcome.data == "[--depth=-1][-r][--][-1]"


@local
@pytest.mark.parametrize("argv", [["env", "--", "echo", "{a}"], ["find", "--", "{a}"]], ids=["launcher", "find"])
async def test_two_dashes_that_do_not_end_the_programs_own_options_allow_none(run, argv):
    assert (await run(argv, {"a": "-help"})).error.code == "invalid_params"


@local
async def test_values_after_two_dashes_are_never_taken_for_a_command(run):
    outcome = await run(["env", *WORDS, "--", "{a}"], {"a": ["sh", "-o", "sh", "-c", "x"]})

    assert outcome.data == "[--][sh][-o][sh][-c][x]"


@local
async def test_an_absent_argument_takes_its_default_or_drops_its_group(run):
    assert (await run([*WORDS, ["-e", "{a}"], "--b={b}", ["-n", "{n}"], 5])).data == "[-n][3][5]"


@local
async def test_braces_that_name_no_argument_are_text(run):
    assert (await run([*WORDS, "{print $1}", "{}", "{{.Id}}", "{{a}}"])).data == "[{print $1}][{}][{{.Id}}][{a}]"


@pytest.mark.parametrize(
    "settings",
    [
        {"argv": ["{a}"]},
        {"argv": "du -s {a}"},
        {"argv": ["du", {"a": None}]},
        {"argv": ["sh", "-c", "du {a}"]},
        {"argv": ["/bin/bash", "-euo", "pipefail", "-c", "du {a}"]},
        {"argv": ["bash", "--rcfile", "mine", "-ic", "du {a}"]},
        {"argv": ["timeout", "5", "sh", "-c", "{a}"]},
        {"argv": ["python3", "-c", "print('{a}')"]},
        {"argv": ["perl", "-e", "1;", "-e", "print '{a}'"]},
        {"argv": ["ssh", "host", "du", "{a}"]},
        {"argv": ["su", "backup", "-c", "du {a}"]},
        {"argv": ["sudo", "{a}"]},
        {"argv": ["sudo", "-nu", "backup", "--", "{a}", "x"]},
        {"argv": ["sudo", "-i", "du", "{a}"]},
        {"argv": ["env", "MODE=1", "nice", "-n", "5", "/opt/bin/{a}"]},
        {"argv": ["env", "{a}=1", "du"]},
        {"argv": ["env", "-S", "du {a}"]},
        {"argv": ["timeout", "-s", "KILL", "5", "{a}"]},
        {"argv": ["flock", "lock", "-c", "du {a}"]},
        {"argv": ["find", ".", "-exec", "true", ";", "-exec", "{a}", "{}", "+"]},
        {"argv": ["xargs", "-I", "%", "sh", "-c", "du %"], "stdin": "{a}"},
        {"argv": ["docker", "exec", "-it", "-u", "web", "shop", "{a}"]},
        {"argv": ["docker", "compose", "run", "--rm", "shop", "sh", "-c", "du {a}"]},
        {"argv": ["kubectl", "-n", "shop", "exec", "web", "-c", "main", "--", "sh", "-c", "du {a}"]},
        {"argv": ["docker", "run", "--no-healthcheck", "shop", "sh", "-c", "du {a}"]},
        {"argv": ["docker", "run", "--entrypoint", "sh", "shop", "-c", "{a}"]},
        {"argv": ["docker", "container", "create", "--entrypoint=/bin/bash", "-u", "web", "shop", "-lc", "{a}"]},
        {"argv": ["docker", "run", "--entrypoint", "sh", "--no-healthcheck", "shop", "-c", "{a}"]},
        {"argv": ["nerdctl", "run", "--entrypoint", "node", "--rm", "shop", "-e", "{a}"]},
        {"argv": ["docker-compose", "run", "--entrypoint", "sh -c", "shop", "du {a}"]},
        {"argv": ["podman", "run", '--entrypoint=["sh","-c"]', "shop", "du {a}"]},
        {"argv": ["docker", "run", "--entrypoint", "{a}", "shop"]},
        {"argv": ["docker", "run", "--entrypoint", "", "shop", "{a}"]},
        {"argv": ["docker", "run", "--entrypoint", "/docker-entrypoint.sh", "shop", "{a}"]},
        {"argv": ["docker", "run", "--health-cmd", "du {a}", "shop"]},
        {"argv": ["docker", "run", "-i", "--entrypoint", "sh", "shop"], "stdin": "{a}"},
        {"argv": ["sed", "s={a}=x=", "notes"]},
        {"argv": ["uv", "run", "--with", "rich", "python", "-c", "{a}"]},
        {"argv": ["sed", "s/x/{a}/", "notes"]},
        {"argv": ["sed", "-i", "", "-n", "/{a}/p", "notes"]},
        {"argv": ["sed", "-e", "1d", "notes", "-ne", "/{a}/p"]},
        {"argv": ["sed", "--expression=/{a}/p", "notes"]},
        {"argv": ["sed", "-f", "-", "notes"], "stdin": "{a}"},
        {"argv": ["psql", "shop", "-c", "SELECT '{a}'"]},
        {"argv": ["sqlite3", "shop.db", "SELECT '{a}'"]},
        {"argv": ["ssh", "host"], "stdin": "du {a}"},
        {"argv": ["CMD.EXE", "/c", "echo {a}"]},
        {"argv": [r"C:\Windows\System32\Cmd.exe. ", "/C", "echo", "{a}"]},
        {"argv": ["report.cmd", "{a}"]},
        {"argv": [r"tools\Report.BAT..", "--name={a}"]},
        {"argv": ["report.bat::$DATA", "{a}"]},
        {"argv": ["npx.cmd", "prettier", "{a}"]},
        {"argv": ["PowerShell.exe", "-Command", "echo {a}"]},
        {"argv": ["/opt/PWSH-preview", "-c", "echo {a}"]},
        {"argv": ["wsl.exe", "-d", "Debian", "du", "{a}"]},
        {"argv": ["wsl", "grep", "-e", "x", "{a}"]},
        {"argv": ["WSL", "--exec", "sh", "-c", "du {a}"]},
        {"argv": ["wsl"], "stdin": "du {a}"},
        {"argv": [r"C:\Program Files\Git\bin\Bash.exe", "-c", "du {a}"]},
        {"argv": ["py", "-3", "-c", "print('{a}')"]},
        {"argv": ["Rscript", "-e", "print('{a}')"]},
        {"argv": ["ENV", "MODE=1", "xargs", "report.CMD", "{a}"]},
        {"argv": ["nsenter", "-t", "1", "-m", "sh", "-c", "du {a}"]},
        {"argv": ["Docker.exe", "run", "--no-healthcheck", "shop", "CMD", "/c", "echo {a}"]},
        {"argv": ["docker", "run", "--entrypoint", r"C:\Program Files\PowerShell\pwsh.exe", "shop", "-c", "{a}"]},
        {"argv": ["sh"], "stdin": "du {a}"},
        {"argv": ["sh", "-s", "first"], "stdin": "du {a}"},
    ],
)
def test_a_command_that_would_run_the_models_text_is_refused_at_start(settings):
    with pytest.raises(ConfigError, match=r"as code|start with the program|write a list|in quotes"):
        Reach(store="memory", tools={"run": {"input": INPUT, "command": settings}})


@pytest.mark.parametrize(
    "argv",
    [
        ["sudo", "-n", "-u", "{a}", "systemctl", "status", "{b}"],
        ["env", "MODE={a}", "timeout", "{b}", "du", "{a}"],
        ["sudo", "grep", "sh", "{a}"],
        ["wsl", "-d", "{b}", "--exec", "du", "{a}"],
        ["report.cmd", "{order}"],
        ["Report.EXE", "notes.cmd", "{a}"],
        ["docker", "exec", "-it", "{a}", "cat", "{b}"],
        ["docker", "run", "--entrypoint", "cat", "shop", "{a}"],
        ["docker", "run", "--entrypoint", "sh", "shop", "-c", 'du -- "$1"', "sh", "{a}"],
        ["kubectl", "get", "pods", "{a}"],
        ["find", "{a}", "-exec", "grep", "-F", "--", "{b}", "{}", "+"],
        ["sed", "-n", "1{order}p", "{a}"],
        ["sed", "-e", "1d", "{a}"],
        ["psql", "-v", "name={a}", "-f", "report.sql"],
    ],
)
def test_a_value_that_a_launcher_only_hands_on_is_allowed(argv):
    assert Reach(store="memory", tools={"run": {"input": INPUT, "command": {"argv": argv, "stdin": "{a}"}}})


def test_a_batch_file_is_refused_over_ssh_too():
    with pytest.raises(ConfigError, match="as code"):
        Reach(store="memory", tools={"run": {"input": INPUT, "ssh": {"host": "127.0.0.1", "argv": ["a.CMD", "{a}"]}}})


@local
async def test_a_repeated_key_in_printed_json_is_reported(run):
    outcome = await run(["echo", '{"n": 1, "n": 2}'], {}, format="json")

    assert outcome.data == {"n": 2}
    assert "repeats a key" in outcome.warnings[0]


@local
async def test_a_script_can_take_values_as_its_arguments(run):
    assert (await run(["sh", "-c", 'echo "$1"', "sh", "{a}"], {"a": "$0"})).data == "$0\n"
    assert (await run([sys.executable, "-c", "import sys; print(sys.argv[1])", "{a}"], {"a": "x"})).data == "x\n"
    assert (await run(["awk", "-v", "x={a}", "BEGIN {print x}"], {"a": "x"})).data == "x\n"


@local
async def test_an_absent_argument_never_moves_a_value_into_a_scripts_or_options_place(run):
    script = ["sh", "-c", "echo {order}.", "{a}"]

    assert (await run(script, {"order": "-r", "a": "echo x"})).data == "-r.\n"
    assert (await run(script, {"a": "echo x"})).error.code == "invalid_params"
    assert (await run(["awk", "-v", "x={b}", "{}", "{a}"], {"a": "BEGIN {}"})).error.code == "invalid_params"
    assert (await run(["env", "-u", "{a}", "echo"], {"a": ["X", "true"]})).error.code == "invalid_params"
    assert (await run([*WORDS, "-o", "{b}", "--", "{a}"], {"a": "-r"})).error.code == "invalid_params"


async def test_the_environment_is_minimal_and_the_folder_is_the_one_given(monkeypatch, run, tmp_path):
    monkeypatch.setenv("GATEWAY_ONLY", "hidden")
    (folder := tmp_path / "a b").mkdir()

    outcome = await run(["sh", "-c", "pwd; env"], env={"SHELF": "a 'b'"}, cwd=str(folder))

    assert outcome.data.startswith(f"{folder}\n")
    assert "SHELF=a 'b'" in outcome.data
    assert "GATEWAY_ONLY" not in outcome.data


@remote
async def test_the_environment_is_on_no_command_line_and_leaves_the_input_whole(run, monkeypatch):
    lines, create = [], asyncssh.SSHClientConnection.create_session
    monkeypatch.setattr(
        asyncssh.SSHClientConnection,
        "create_session",
        lambda *given, **more: lines.append(given[2]) or create(*given, **more),
    )
    value = "温度 'a'\n\\n $HOME\n"

    outcome = await run(["sh", "-c", 'printf %s "$SHELF"; cat'], env={"SHELF": value}, stdin="one\ntwo")

    assert outcome.data == f"{value}one\ntwo"
    assert "温度" not in lines[0]


async def test_output_extends_the_timeout_but_not_for_ever(place, start, clock, tmp_path):
    kind, where = place
    os.mkfifo(pipe := tmp_path / "pipe")
    tool = {"effect": "read", "timeout": 10, "retry": 0, kind: {**where, "argv": ["cat", str(pipe)]}}
    session, reports = await (await start(tools={"run": tool}, clock=clock)).session(), []
    call = asyncio.create_task(session.call("run", on_progress=reports.append))

    with await asyncio.to_thread(pipe.open, "wb", 0) as words:
        for count in range(1, 13):
            clock.advance(9)
            words.write(b"still here\n")
            await until(lambda count=count: call.done() or len(reports) == count)
            assert call.done() == (count == 12)

    assert (await call).error.code == "timeout"


@local
async def test_output_is_utf_8_and_other_bytes_are_reported(run):
    assert (await run(["echo", "温度"], env={"LC_ALL": "C"})).data == "温度\n"
    assert "not UTF-8" in (await run(["printf", r"a\377"])).warnings[0]


async def test_input_goes_to_stdin_and_output_comes_in_the_format_asked_for(run):
    document = {"温度": 2**70, "padding": "x" * 300_000}

    assert (await run(["cat"], {"a": document}, stdin="{a}", format="json")).data == document
    assert (await run(["printf", r"\377\000"], format="bytes")).data == {"base64": "/wA="}
    assert "did not print JSON" in (await run(["echo", "no"], format="json")).error.message


async def test_the_exit_status_decides_success_and_stderr_is_reported(run):
    argv = ["sh", "-c", "echo out; echo careful >&2; exit 1"]

    failed, passed = await run(argv), await run(argv, ok_codes=[0, 1])

    assert failed.error.message == "sh exited with status 1.\nout\ncareful"
    assert (passed.data, passed.warnings) == ("out\n", ["sh wrote to stderr: careful"])


async def test_a_child_that_outlives_the_program_is_ended(run):
    outcome = await run(["sh", "-c", "sleep 600 & echo $!"])

    assert "left a process behind" in outcome.warnings[0]
    await until(lambda: not is_running(int(outcome.data)))


async def test_closing_reach_ends_what_is_running(run, reach, tmp_path):
    record = tmp_path / "pid"
    task = asyncio.create_task(run(["sh", "-c", 'sleep 600 & echo $! > "$0"; wait', str(record)]))
    pid = int(await until(lambda: record.exists() and record.read_text()))

    await reach.close()

    await until(lambda: not is_running(pid))
    assert not (await task).ok


@local
async def test_a_call_that_is_cancelled_while_its_program_starts_leaves_nothing_behind(run, tmp_path, monkeypatch):
    record, loop = tmp_path / "pid", asyncio.get_running_loop()
    connect = loop.connect_read_pipe

    async def connect_late(*pipe):
        await until(lambda: record.exists() and record.read_text())
        if not task.cancelling():
            task.cancel()
            await asyncio.sleep(0)
        return await connect(*pipe)

    monkeypatch.setattr(loop, "connect_read_pipe", connect_late)
    task = asyncio.create_task(run(["sh", "-c", 'sleep 600 & echo $! > "$0"; wait', str(record)]))

    await until(task.cancelled)
    await until(lambda: not is_running(int(record.read_text())))


@local
async def test_a_missing_program_is_named(run):
    error = (await run(["no-such-program"])).error

    assert (error.code, error.executed) == ("tool_offline", "no")
    assert "no-such-program" in error.message


@remote
@pytest.mark.parametrize("hop", ["inner", "jump"])
@pytest.mark.parametrize("problem", ["unknown", "changed"])
async def test_a_host_whose_key_is_not_known_is_sent_nothing(run, sshd, tmp_path, hop, problem):
    port = sshd["port"] if hop == "inner" else sshd["jump"]["port"]
    lines = [line for line in Path(sshd["known_hosts"]).read_text().splitlines() if f":{port} " not in line]
    if problem == "changed":
        lines.append(f"[127.0.0.1]:{port} {asyncssh.generate_private_key('ssh-ed25519').export_public_key().decode()}")
    (known_hosts := tmp_path / "known_hosts").write_text("\n".join(lines))

    error = (await run(["touch", str(tmp_path / "ran")], known_hosts=str(known_hosts))).error

    assert (error.code, error.executed) == ("tool_offline", "no")
    assert f"host key of 127.0.0.1:{port}" in error.message
    assert not (tmp_path / "ran").exists()


@remote
async def test_a_host_key_can_be_given_in_the_config(run, sshd):
    inner, other = (line.partition(" ")[2] for line in Path(sshd["known_hosts"]).read_text().splitlines())

    assert (await run(["echo", "hi"], jump=None, host_key=inner)).data == "hi\n"
    assert "host key" in (await run(["echo", "hi"], jump=None, host_key=other)).error.message


@remote
async def test_a_command_cancelled_before_the_host_has_confirmed_it_is_ended(monkeypatch, run, tmp_path):
    record, request = tmp_path / "pid", asyncssh.SSHClientChannel._make_request

    async def confirmed_late(channel, *arguments):
        confirmed = await request(channel, *arguments)
        await until(lambda: record.exists() and record.read_text())
        task.cancel()
        await asyncio.sleep(0.1)
        return confirmed

    monkeypatch.setattr(asyncssh.SSHClientChannel, "_make_request", confirmed_late)
    task = asyncio.create_task(run(["sh", "-c", 'echo $$ > "$0"; exec sleep 40', str(record)]))

    await until(task.cancelled)
    await until(lambda: not is_running(int(record.read_text())))
