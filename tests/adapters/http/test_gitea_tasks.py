"""Seven everyday tasks on all of a real Gitea's API, by a script that may use only what a model is shown.

Run it with `-s` to print the turns and tokens of each task.

Each call and answer is counted once. The counts vary a little with the server's random names and hashes.
"""

import json
import random
import re
from base64 import b64encode
from collections import Counter

import bpe_openai
import pytest

from tests.support.docs import examples, run_example
from tests.support.serving import until

PDF = b"%PDF-1.7\n" + random.Random(7).randbytes(300 * 1024)
SETTINGS = "# The shop's settings\nname = Café Nord\nport = 8080\nworkers = 4\n"
AMOUNTS = [number * 37 % 500 + 1 for number in range(2000)]
SALES = "order,city,amount\n" + "".join(f"A{at},Oslo,{amount}\n" for at, amount in enumerate(AMOUNTS))


def tokens(text):
    return len(bpe_openai.get_encoding("o200k_base").encode(text))


class Model:
    """Plays a model. Each call is a turn, and may name only the tools and arguments that it has been shown."""

    def __init__(self, session, definitions):
        self.session, self.shown = session, json.dumps(definitions, separators=(",", ":"), ensure_ascii=False)
        self.turns, self.tokens = Counter(), Counter({"tool definitions": tokens(self.shown)})
        self.task = None
        self.latest = None
        """The latest outcome, which only the host may look at."""

    def see(self, text):
        self.shown += f"\n{text}"
        self.tokens[self.task] += tokens(text)
        return text

    async def use(self, name, /, **arguments):
        self.turns[self.task] += 1
        self.tokens[self.task] += tokens(name + json.dumps(arguments, separators=(",", ":")))
        self.latest = await self.session.use(name, arguments)
        return self.see(self.latest.text)

    async def find(self, query, tool):
        """Searches for a tool, unless an earlier search has shown it."""
        if f"\ngit_{tool}(" not in self.shown:
            assert f"\ngit_{tool}(" in await self.use("find_tools", query=query)

    async def call(self, tool, /, **arguments):
        card = re.search(rf"^git_{tool}\((.*?)\)", self.shown, re.MULTILINE)[1]
        for name in arguments:
            assert name in re.findall(r"\w+", card) or f'"{name}"' in self.shown, f"{name} was not shown"
        return await self.use("call_tool", tool=f"git_{tool}", arguments=arguments)


def field(text, name):
    return re.search(rf'"{name}":\s*"?([\w.-]+)', text)[1]


def handle(text):
    return re.search(r"r_[0-9a-f]{24}", text)[0]


@pytest.fixture(scope="module")
def shop(gitea):
    """A repository with 70 open issues by two authors, three files, a label, a release and a pull request."""
    owner, guest = gitea.user("ann"), gitea.user("bob")
    repo, post = f"/repos/{owner.name}/shop", owner.api.post
    post("/user/repos", json={"name": "shop", "auto_init": True})
    post("/user/repos", json={"name": "scratch"})
    files = {"settings.ini": SETTINGS.encode(), "manual.pdf": PDF, "sales.csv": SALES.encode()}
    changes = [
        {"operation": "create", "path": path, "content": b64encode(data).decode()} for path, data in files.items()
    ]
    post(f"{repo}/contents", json={"files": changes})
    post(f"{repo}/labels", json={"name": "bug", "color": "#ee0701"})
    post(f"{repo}/releases", json={"tag_name": "v1"})
    for number in range(70):
        (guest if number % 3 == 0 else owner).api.post(f"{repo}/issues", json={"title": f"Order {number} is late"})
    return owner, guest


async def test_seven_tasks_take_at_most_30_turns_and_10000_tokens(start, gitea, shop):
    owner, guest = shop
    repo, here = f"/repos/{owner.name}/shop", {"owner": owner.name, "repo": "shop"}
    reach = await start(
        credentials={"gitea": {"bearer": owner.token}},
        sources={"git": {"openapi": {"spec": gitea.description, "credential": "gitea"}}},
        agents={"assistant": {"grants": [{"tools": ["git_*"]}]}},
    )
    session = await reach.session(agent="assistant")
    model = Model(session, await session.tools("anthropic"))

    model.task = "count open issues by author"
    await model.find("list a repository's issues", "issueListIssues")
    issues = await model.call("issueListIssues", **here, _pages=10)
    assert "login" in issues
    assert "Warning" not in issues
    counts = json.loads(await model.use("read_result", handle=handle(issues), group="user.login"))
    assert dict(row.values() for row in counts) == {owner.name: 46, guest.name: 24}

    model.task = "change one line of a file"
    await model.find("get the contents of a file", "repoGetContents")
    file = await model.call("repoGetContents", **here, filepath="settings.ini")
    text = json.loads(re.search(r'\{"text":".*?"\}', file)[0])["text"].replace("8080", "9090")
    await model.find("update a file in a repository", "repoUpdateFile")
    await model.call("repoUpdateFile", **here, filepath="settings.ini", sha=field(file, "sha"), content={"text": text})
    assert owner.api.get(f"{repo}/raw/settings.ini").text == SETTINGS.replace("8080", "9090")

    model.task = "copy a 300 KB PDF to a release"
    pdf = await model.call("repoGetContents", **here, filepath="manual.pdf")
    await model.find("list releases", "repoListReleases")
    release = int(field(await model.call("repoListReleases", **here), "id"))
    await model.find("attach a file to a release", "repoCreateReleaseAttachment")
    await model.call("repoCreateReleaseAttachment", **here, id=release, attachment={"$from": handle(pdf)})
    [asset] = owner.api.get(f"{repo}/releases/{release}/assets").json()
    assert (asset["name"], owner.api.get(asset["browser_download_url"]).content) == ("manual.pdf", PDF)

    model.task = "merge a pull request and verify it"
    owner.api.post(f"{repo}/contents/NEWS", json={"content": "bmV3cwo=", "new_branch": "news"})
    pull = owner.api.post(f"{repo}/pulls", json={"title": "Add the news", "head": "news", "base": "main"}).json()
    await until(lambda: owner.api.get(f"{repo}/pulls/{pull['number']}").json()["mergeable"])
    await model.find("merge a pull request", "repoMergePullRequest")
    await model.call("repoMergePullRequest", **here, index=pull["number"], Do="merge")
    await model.find("check if a pull request is merged", "repoPullRequestIsMerged")
    assert "has been merged" in await model.call("repoPullRequestIsMerged", **here, index=pull["number"])
    assert owner.api.get(f"{repo}/raw/NEWS").text == "news\n"

    model.task = "delete a repository with approval"
    await model.find("delete a repository", "repoDelete")
    held = await model.call("repoDelete", owner=owner.name, repo="scratch")
    assert len(owner.api.get("/user/repos").json()) == 2
    assert "approval" in held
    assert "204" in model.see((await session.approve(model.latest.approval.id)).text)
    assert len(owner.api.get("/user/repos").json()) == 1

    model.task = "create, label and comment on an issue"
    await model.find("create an issue", "issueCreateIssue")
    index = int(field(await model.call("issueCreateIssue", **here, title="The till is down"), "number"))
    await model.find("add a label to an issue", "issueAddLabel")
    await model.call("issueAddLabel", **here, index=index, labels=["bug"])
    await model.find("add a comment to an issue", "issueCreateComment")
    await model.call("issueCreateComment", **here, index=index, body="Since noon.")
    issue = owner.api.get(f"{repo}/issues/{index}").json()
    assert (issue["title"], issue["labels"][0]["name"], issue["comments"]) == ("The till is down", "bug", 1)

    model.task = "sum a column of a CSV"
    sales = await model.call("repoGetContents", **here, filepath="sales.csv")
    assert "amount" in sales
    assert str(sum(AMOUNTS)) in await model.use("read_result", handle=handle(sales), aggregate="sum(amount)")

    for task, count in model.tokens.items():
        print(f"{task}: {model.turns[task]} turns, {count} tokens")
    for content in (PDF, SETTINGS.encode(), SALES.encode()):
        assert b64encode(content).decode()[:20] not in model.shown
    assert model.turns.total() <= 30
    assert model.tokens.total() <= 10_000


async def test_the_guide_runs_word_for_word(gitea, tmp_path, monkeypatch, capsys):
    user, page = gitea.user(), "docs/guides/large-api.md"
    monkeypatch.chdir(tmp_path)
    for name, value in {"GITEA_URL": gitea.url, "GITEA_TOKEN": user.token, "HF_HUB_OFFLINE": "1"}.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "reach.yaml").write_text(examples(page, "yaml")[0])
    names = await run_example("".join(examples(page, "python")))
    printed = capsys.readouterr().out
    for line in ("(5 of 12 rows)", '"count":12', '{"text":"item,amount', "42", "needs_approval"):
        assert line in printed
    assert (names["attached"].data["name"], names["attached"].data["size"]) == ("sales.csv", len(names["sales"]))
    assert user.api.get("/user/repos").json() == []
