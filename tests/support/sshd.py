"""Two real OpenSSH servers: one that runs commands, and a jump host that only forwards."""

import getpass
import os
from contextlib import contextmanager
from pathlib import Path

import asyncssh
import pytest

from tests.support.daemons import daemon
from tests.support.programs import program
from tests.support.serving import free_port


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with ssh_hosts(tmp_path_factory.mktemp("ssh")) as settings:
        yield settings


@contextmanager
def ssh_hosts(folder):
    """Yields the `ssh` settings that reach the inner host through the jump host."""
    _key(folder / "id").write_public_key(folder / "authorized_keys")
    with _server(folder, "inner", "DisableForwarding=yes") as inner, _server(folder, "jump", "MaxSessions=0") as jump:
        login = {"user": getpass.getuser(), "key": str(folder / "id"), "known_hosts": str(folder / "known_hosts")}
        yield {**inner, **login, "jump": jump}


def _key(path):
    key = asyncssh.generate_private_key("ssh-ed25519")
    path.touch(0o600)
    key.write_private_key(path)
    return key


@contextmanager
def _server(folder, name, rule):
    server, port = program("sshd", "apt-get install openssh-server"), free_port()
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    with (folder / "known_hosts").open("ab") as known:
        known.write(b"[127.0.0.1]:%d %s" % (port, _key(folder / name).export_public_key()))
    rules = [rule, f"ListenAddress=127.0.0.1:{port}", f"HostKey={folder / name}", "PidFile=none", "StrictModes=no"]
    rules += [
        f"AuthorizedKeysFile={folder}/authorized_keys",
        "AuthenticationMethods=publickey",
        f"SetEnv=HOME={folder}",
    ]
    argv = [server, "-De", "-f", os.devnull, *(f"-o{rule}" for rule in rules)]
    with daemon(argv, folder / f"{name}.log", "Server listening"):
        yield {"host": "127.0.0.1", "port": port}
