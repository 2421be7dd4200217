import subprocess
import sys

_WITHOUT_LIBRARIES = """
import sys

sys.modules.update(dict.fromkeys("asyncpg asyncmy asyncssh graphql grpc google zeep lxml websockets".split()))
from agentreach import ConfigError, Reach

Reach(store="memory", tools={"t": {"sql": {"url": "sqlite://", "query": "SELECT 1"}}})
for section, entry in [
    ("tools", {"sql": {"url": "postgresql://127.0.0.1/shop", "query": "SELECT 1"}}),
    ("tools", {"sql": {"url": "mysql://127.0.0.1/shop", "query": "SELECT 1"}}),
    ("tools", {"ssh": {"host": "127.0.0.1", "argv": ["true"]}}),
    ("tools", {"websocket": {"url": "ws://127.0.0.1"}}),
    ("sources", {"grpc": {"target": "127.0.0.1:1"}}),
    ("sources", {"soap": {"wsdl": "shop.wsdl"}}),
    ("sources", {"graphql": {"url": "http://127.0.0.1:1"}}),
]:
    try:
        Reach(store="memory", **{section: {"t": entry}})
    except ConfigError as error:
        print(str(error).rpartition("run: ")[2])
"""


def test_a_missing_extra_names_its_install_command_and_sqlite_needs_none():
    done = subprocess.run([sys.executable, "-c", _WITHOUT_LIBRARIES], capture_output=True, text=True)

    extras = ["sql", "sql", "ssh", "websocket", "grpc", "soap", "graphql"]
    assert done.stdout.splitlines() == [f'pip install ".[{extra}]"' for extra in extras], done.stderr
