"""What a model and an operator are told about a large, real API."""

import json

import pytest

from tests.support.command import reach as run


@pytest.fixture(scope="module")
def user(gitea):
    return gitea.user()


@pytest.fixture
def config(gitea, user):
    source = {"openapi": {"spec": gitea.description, "credential": "git"}}
    return {"credentials": {"git": {"bearer": user.token}}, "sources": {"git": source}}


async def test_a_model_is_told_what_there_is_what_a_call_needs_and_what_happened(start, config, user):
    reach = await start(**config)
    session = await reach.session()
    repo = {"owner": user.name, "repo": user.api.post("/user/repos", json={"name": "shop"}).json()["name"]}

    categories = (await session.use("find_tools", {})).data
    cards = (await session.find("repoMergePullRequest")).text + (await session.find("issueAddLabel")).text
    starred = await session.call("git_userCurrentPutStar", repo)
    issue = await session.call("git_issueCreateIssue", {**repo, "title": "Broken"})

    assert {"issue", "repository", "user"} <= categories.keys()
    assert (await session.use("find_tools", {"category": "git"})).candidates
    assert "git_repoMergePullRequest(owner, repo, index, Do, " in cards
    assert "git_issueAddLabel(owner, repo, index, labels?)" in cards
    assert starred.data == {"status": 204, "meaning": "APIEmpty is an empty response"}
    # Gitea's description does not allow the null that it gives as `milestone`.
    assert (issue.data["milestone"], issue.warnings) == (None, [])


def test_check_fits_a_screen(config, tmp_path):
    (tmp_path / "reach.yaml").write_text(json.dumps({**config, "routing": {"model": "none"}}))

    brief, full = (run("check", *flags, cwd=tmp_path).stdout.splitlines() for flags in ([], ["--all"]))

    assert len(brief) < 25 < 400 < len(full)
    assert brief[-1].endswith("0 problems, 1 warning.")
    assert any("git_orgCreateHook" in line and "git_userCreateHook" in line for line in full)
    assert not any("git_repoGetTag" in line and "git_repoDeleteTag" in line for line in full)
