"""Everyday jobs on a real Gitea, each in one turn of a model."""

import pytest

from tests.support.records import records

ISSUES = 9

CLOSE_STALE = """
stale, page = [], 1
while found := await call("git_issueListIssues", repo | {"labels": "stale", "page": page, "limit": 2}):
    stale += [issue["number"] for issue in found]
    page += 1
await asyncio.gather(*[call("git_issueEditIssue", repo | {"index": index, "state": "closed"}) for index in stale])
{"closed": sorted(stale), "pages": page - 1}
"""

REPORT = """
import re
issues, pulls = await asyncio.gather(
    call("git_issueListIssues", repo | {"type": "issues", "state": "all"}),
    call("git_repoListPullRequests", repo),
)
titles = {issue["number"]: issue["title"] for issue in issues}
sorted([titles[int(number)], pull["title"]] for pull in pulls for number in re.findall(r"#(\\d+)", pull["body"]))
"""


@pytest.fixture(scope="module")
def user(gitea):
    user = gitea.user()
    user.api.post("/user/repos", json={"name": "shop", "auto_init": True, "default_branch": "main"})
    repo = f"/repos/{user.name}/shop"
    label = user.api.post(f"{repo}/labels", json={"name": "stale", "color": "cccccc"}).json()["id"]
    for number in range(1, ISSUES + 1):
        user.api.post(f"{repo}/issues", json={"title": f"Issue {number}", "labels": [label] * (number % 2)})
    for branch, body in {"first": "Fixes #2 and #4", "second": "Fixes #6"}.items():
        user.api.post(f"{repo}/contents/{branch}.txt", json={"content": "eA==", "new_branch": branch})
        user.api.post(f"{repo}/pulls", json={"title": branch, "head": branch, "base": "main", "body": body})
    return user


async def test_one_turn_closes_labelled_issues_and_one_joins_issues_with_pull_requests(start, gitea, user):
    source = {"openapi": {"spec": gitea.description, "credential": "git"}}
    agents = {"bot": {"grants": [{"tools": ["git_*"]}]}}
    reach = await start(credentials={"git": {"bearer": user.token}}, sources={"git": source}, agents=agents)
    session = await reach.session(agent="bot")
    assert "run_code" in [each.name for each in await session.tools()]
    repo = f"repo = {{'owner': '{user.name}', 'repo': 'shop'}}"

    closed = await session.use("run_code", {"code": repo + CLOSE_STALE})
    assert closed.data == {"closed": [1, 3, 5, 7, 9], "pages": 3}
    assert "one page" not in closed.text
    still_open = user.api.get(f"/repos/{user.name}/shop/issues", params={"type": "issues"}).json()
    assert sorted(issue["number"] for issue in still_open) == [2, 4, 6, 8]
    assert len(await records(reach, trace_id=closed.trace_id)) == 1 + 4 + 5

    report = await session.use("run_code", {"code": repo + REPORT})
    assert report.data == [["Issue 2", "first"], ["Issue 4", "first"], ["Issue 6", "second"]]

    for pages, is_whole in {(1, 2, 3): True, (1, 2): False, (1, 3): False, (2, 3, 4): False}.items():
        code = f'for page in {pages}: await call("git_issueListIssues", repo | {{"page": page, "limit": 2}})'
        outcome = await session.run_code(f"{repo}\n{code}")
        assert (outcome.ok, outcome.caveats == []) == (True, is_whole)
