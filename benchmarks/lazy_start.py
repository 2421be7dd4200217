"""Measures an editor's window with ten lazy servers and a warm store: the first `tools/list`, and memory when idle.

Run `python -m benchmarks.lazy_start [ROUNDS]` on Linux or macOS. The time runs from starting `reach mcp`.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SERVERS = 10
IDLE_SECONDS = 3
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "editor", "version": "1"}}


def window(config: Path) -> tuple[float, int, float]:
    """Opens a window, and returns the seconds to its list, and its idle processes and megabytes."""
    started = time.perf_counter()
    command = [str(Path(sys.executable).with_name("reach")), "mcp", "-c", str(config), "--agent", "editor"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reach:
        assert reach.stdin
        assert reach.stdout
        requests, answers = reach.stdin, reach.stdout

        def ask(method: str, params: object) -> str:
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(message), file=requests, flush=True)
            return next(line for line in answers if "id" in json.loads(line))

        ask("initialize", HELLO)
        # On a cold store, the servers are still starting.
        while ask("tools/list", {}).count("_git_status") < SERVERS:
            time.sleep(1)
        seconds = time.perf_counter() - started
        time.sleep(IDLE_SECONDS)
        table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="], text=True)
        rows = [[int(cell) for cell in line.split()] for line in table.splitlines()]
        own = [kilobytes for pid, parent, kilobytes in rows if reach.pid in (pid, parent)]
    return seconds, len(own), sum(own) * 1024 / 1e6


def main() -> None:
    """Warms a store, and prints the median time and the most processes and memory of the windows that follow."""
    rounds = int(sys.argv[1]) if sys.argv[1:] else 9
    server = {"mcp": {"command": [sys.executable, "-m", "mcp_server_git"], "lazy": True, "workspace": True}}
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "reach.yaml")
        agents = {"editor": {"expose": "all", "grants": [{"tools": ["*"]}]}}
        config.write_text(json.dumps({"sources": {f"repo{n}": server for n in range(SERVERS)}, "agents": agents}))
        window(config)
        seconds, processes, megabytes = zip(*(window(config) for _ in range(rounds)), strict=True)
    print(f"first tools/list: {statistics.median(seconds):.2f} s (median of {rounds}, with {SERVERS} servers)")
    print(f"idle: {max(processes)} process(es), {max(megabytes):.0f} MB resident")


if __name__ == "__main__":
    main()
