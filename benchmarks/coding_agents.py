"""Counts the turns and tokens of everyday coding tasks, directly and through a config from `reach init --from`.

    python -m benchmarks.coding_agents

A script plays the model with the official MCP client, so the counts show what Reach costs, and not how well a model
chooses. A turn is one tool call. A task's tokens are the arguments that it sends and the text that it gets back, in
o200k_base. The tool list is counted apart, once a session. A task fails unless its last result holds the answer.

The tool list is the JSON of each tool's name, description and input schema, to which Reach adds `_intent`,
`read_result` and a prefix. Counts vary by a few tokens with the name of the temporary folder.
"""

import asyncio
import json
import random
import re
import shutil
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import bpe_openai

from tests.support.coding_agent import coding_agent, entry, everyday_servers, make_project
from tests.support.node import PACKAGES

ENCODING = bpe_openai.get_encoding("o200k_base")
HERE = {"repo_path": "."}


def project_files():
    chance = random.Random(1)
    log = [f"10:{n // 60 % 60:02}:{n % 60:02} INFO GET /orders/{chance.randrange(10**6)} 200" for n in range(5000)]
    log[3111] = "10:51:51 ERROR payment worker stopped: certificate expired"
    rows = [f"<tr><td>Part {n}</td><td>{chance.randrange(900)} in stock</td></tr>" for n in range(900)]
    rows[612] = "<tr><td>Copper kettle</td><td>4417 in stock</td></tr>"
    return {
        "app.py": "RETRIES = 1\n" + "".join(f"\n\ndef step_{n}(order):\n    return order + {n}\n" for n in range(300)),
        "package.json": json.dumps({"name": "shop", "version": "3.1.4", "scripts": {"test": "jest"}}, indent=4),
        "server.log": "\n".join(log),
        "index.html": "<title>Shop</title><h1>Opening hours</h1><p>Nine to five</p>",
        "form.html": "<input aria-label=Name id=n><button onclick=\"o.innerText='Hello '+n.value\">Go</button><p id=o>",
        "stock.html": f"<title>Stock</title><table>{''.join(rows)}</table>",
    }


def tasks(site):
    """Each task's name, its calls, a pattern for its answer, and its intent if its last result is past the budget."""
    note = {"name": "shop", "entityType": "project", "observations": ["Deploys on Fridays"]}
    edit = {"path": "app.py", "edits": [{"oldText": "RETRIES = 1", "newText": "RETRIES = 3"}]}
    snapshot = ("browser", "browser_snapshot", {})

    def visit(page):
        return "browser", "browser_navigate", {"url": f"{site}/{page}"}

    commit = [
        ("git", "git_add", {**HERE, "files": ["app.py"]}),
        ("git", "git_commit", {**HERE, "message": "Retry three times"}),
    ]
    branch = [
        ("git", "git_create_branch", {**HERE, "branch_name": "fix"}),
        ("git", "git_checkout", {**HERE, "branch_name": "fix"}),
    ]
    remember = [("memory", "create_entities", {"entities": [note]}), ("memory", "search_nodes", {"query": "shop"})]
    form = [
        visit("form.html"),
        ("browser", "browser_type", {"target": "#n", "text": "Oslo"}),
        ("browser", "browser_click", {"target": "button"}),
        snapshot,
    ]
    return [
        ("Read a JSON file", [read("package.json")], "3.1.4", None),
        ("Find files", [("files", "search_files", {"path": ".", "pattern": "*.html"})], "form.html", None),
        ("Read and edit code", [read("app.py"), ("files", "edit_file", edit)], r"\+RETRIES = 3", None),
        ("Review changes", [("git", "git_status", HERE), ("git", "git_diff_unstaged", HERE)], "RETRIES = 3", None),
        ("Commit", commit, "committed", None),
        ("Switch to a new branch", branch, "fix", None),
        ("Write a file", [("files", "write_file", {"path": "a.md", "content": "# Plan"}), read("a.md")], "Plan", None),
        ("Remember and recall", remember, "Fridays", None),
        ("Forget", [("memory", "delete_entities", {"entityNames": ["shop"]})], "eleted", None),
        ("Read a page", [visit("index.html"), snapshot], "Nine to five", None),
        ("Fill in a form", form, "Hello Oslo", None),
        ("Find an error in a long log", [read("server.log")], "certificate expired", "why did the worker stop"),
        ("Find a row in a long page", [visit("stock.html"), snapshot], "4417", "how many copper kettles are in stock"),
    ]


def read(path):
    return "files", "read_text_file", {"path": path}


def tokens(text):
    # The encoder refuses a very long text, so this counts a long one in pieces.
    return sum(len(ENCODING.encode(text[start : start + 100_000])) for start in range(0, len(text), 100_000))


async def measure(folder, site, *, through_reach):
    """Returns the turns, the tokens and the success of each task, and the size of the tool list."""
    shutil.rmtree(folder, ignore_errors=True)
    make_project(project := folder / "project", project_files())
    playwright = [shutil.which("node"), str(PACKAGES.parent / "@playwright/mcp/cli.js"), "--headless", "--isolated"]
    playwright += ["--no-sandbox", "--executable-path", shutil.which("chromium"), "--output-dir", str(folder / "out")]
    servers, counts = everyday_servers(project) | {"browser": entry(playwright)}, {}
    async with coding_agent(project, servers, through_reach=through_reach) as agent:
        tools = await agent.tools()
        listed = [
            {"name": name, "description": t.description, "input_schema": t.input_schema} for name, t in tools.items()
        ]
        for name, calls, answer, intent in tasks(site):
            spent = 0
            for turn, (server, tool, arguments) in enumerate(calls, 1):
                given = arguments | ({"_intent": intent} if intent and through_reach and turn == len(calls) else {})
                result = await agent.call(server, tool, given)
                text = "\n".join(block.text for block in result.content if block.type == "text")
                # Hashes and times differ between runs, and so would their tokens.
                text = re.sub(r"[0-9a-f]{40}|\d{4}-\d\d-\d\dT[\d-]+Z", "0", text)
                spent += tokens(json.dumps(given)) + tokens(text)
                if result.is_error:
                    break
            counts[name] = (turn, spent, not result.is_error and bool(re.search(answer, text)))
    return counts, (len(listed), tokens(json.dumps(listed, separators=(",", ":"))))


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


async def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) / "run"
        with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=folder / "project")) as pages:
            threading.Thread(target=pages.serve_forever, daemon=True).start()
            site = f"http://127.0.0.1:{pages.server_port}"
            direct, direct_list = await measure(folder, site, through_reach=False)
            through, through_list = await measure(folder, site, through_reach=True)
            pages.shutdown()
    print("| Task | Turns, direct | Turns, Reach | Tokens, direct | Tokens, Reach |\n|---|--:|--:|--:|--:|")
    for name in direct:
        turns = [str(turns) if done else "failed" for turns, _, done in (direct[name], through[name])]
        print(f"| {name} | {turns[0]} | {turns[1]} | {direct[name][1]:,} | {through[name][1]:,} |")
    sizes = f"{direct_list[1]:,} | {through_list[1]:,}"
    print(f"| The tool list ({direct_list[0]} and {through_list[0]} tools) | | | {sizes} |")


if __name__ == "__main__":
    asyncio.run(main())
