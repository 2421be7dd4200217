"""What the benchmarks share: their arguments, pinned processes, the nginx back end, and load from wrk."""

import argparse
import json
import os
import re
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

GATEWAY_CORE, OTHER_CORE = sorted(os.sched_getaffinity(0))[0], sorted(os.sched_getaffinity(0))[-1]

ORDER = {
    "order_id": "A1001",
    "status": "shipped",
    "tracking": "TRK-55120934",
    "carrier": "Northern Parcel",
    "customer": {"id": 4211, "city": "Oslo", "tier": "standard"},
    "items": [{"sku": "kettle", "units": 1, "price": 39.5}, {"sku": "cup", "units": 4, "price": 6.25}],
    "total": 64.5,
    "placed": "2026-12-30T09:14:00Z",
}

_NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
  access_log off; keepalive_requests 100000000; default_type application/json;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  server {{
    listen 127.0.0.1:{port};
    location = /count {{ stub_status; }}
    location /files/ {{ alias {folder}/; }}
    location / {{ return 200 '{order}'; }}
  }}
}}
"""

# Every answer must be a 200 that holds the order. wrk runs one thread, whose counts `done` reads.
# SERIAL in a body differs in each request: Reach answers an interrupted write's repeat from its journal.
_LUA = """
wrk.method, wrk.body = "POST", [==[{body}]==]
{headers}
bad, serial = 0, os.time() * 1000000
if wrk.body:find("SERIAL") then
  function request()
    serial = serial + 1
    return wrk.format(nil, nil, nil, (wrk.body:gsub("SERIAL", string.format("%.0f", serial))))
  end
end
function setup(thread) worker = thread end
function response(status, headers, body)
  if status ~= 200 or not body:find("{expect}", 1, true) or body:find('"isError":%s*true') then bad = bad + 1 end
end
function done(summary, latency)
  io.write(string.format('RESULT {{"calls":%d,"seconds":%f,"bad":%d,"p50":%f,"p99":%f}}', summary.requests,
    summary.duration / 1e6, worker:get("bad"), latency:percentile(50) / 1000, latency:percentile(99) / 1000))
end
"""


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--peers", type=Path, required=True, help="a venv made from benchmarks/peers.txt")
    return parser


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


@contextmanager
def running(argv, port, core, **options):
    """A process pinned to one core, once it listens. `began` is when it was started."""
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["taskset", "-c", str(core), *map(str, argv)], **{**quiet, **options}) as process:
        try:
            while not _listens(port):
                if process.poll() is not None or time.perf_counter() - began > 120:
                    raise SystemExit(f"did not start: {' '.join(map(str, argv))}")
                time.sleep(0.005)
            process.began = began
            yield process
        finally:
            process.terminate()


def _listens(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def nginx(folder):
    """Answers every path with ORDER, and /files/ from `folder`."""
    port = free_port()
    order = json.dumps(ORDER, separators=(",", ":"))
    (folder / "nginx.conf").write_text(_NGINX.format(folder=folder, port=port, order=order))
    with running(["nginx", "-c", folder / "nginx.conf"], port, OTHER_CORE):
        yield f"http://127.0.0.1:{port}"


def served(nginx_url):
    with urllib.request.urlopen(f"{nginx_url}/count") as response:
        return int(re.search(rb"\d+ \d+ (\d+)", response.read())[1])


def post(url, headers, body):
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return response.read()


def load(url, headers, body, *, folder, seconds, connections=32, expect=ORDER["tracking"], backend=None):
    """wrk's figures, with `rate` in calls a second. Exits on a wrong answer, or one not from `backend`."""
    lines = "\n".join(f'wrk.headers["{name}"] = "{value}"' for name, value in headers.items())
    (script := folder / "load.lua").write_text(_LUA.format(body=json.dumps(body), headers=lines, expect=expect))
    before = served(backend) if backend else 0
    command = [
        "taskset",
        "-c",
        OTHER_CORE,
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "--timeout",
        "20s",
        "-s",
        script,
        url,
    ]
    output = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout
    figures = json.loads(output.partition("RESULT ")[2])
    if figures["bad"] or not figures["calls"] or (backend and served(backend) - before < figures["calls"]):
        raise SystemExit(f"{url}: wrong answers, or answers that did not come from the back end: {figures}")
    return {**figures, "rate": figures["calls"] / figures["seconds"]}


def memory_mb(process):
    """Peak resident memory of the process and its children."""
    pids, total = [process.pid], 0
    for pid in pids:
        total += int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
        pids += [child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]
    return total / 1024


def mcp_call(tool, arguments, key=None):
    """Headers and body of one `tools/call` in revision 2026-07-28."""
    revision, meta = "2026-07-28", "io.modelcontextprotocol/"
    headers = {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": revision,
        "Mcp-Method": "tools/call",
        "Mcp-Name": tool,
        **({"Authorization": f"Bearer {key}"} if key else {}),
    }
    about = {
        f"{meta}protocolVersion": revision,
        f"{meta}clientCapabilities": {},
        f"{meta}clientInfo": {"name": "wrk", "version": "1"},
    }
    params = {"name": tool, "arguments": arguments, "_meta": about}
    return headers, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
