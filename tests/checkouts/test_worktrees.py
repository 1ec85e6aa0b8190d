"""Worktrees, `session.diff` and `verify`."""

import asyncio
from pathlib import Path

import pytest

from tests.checkouts.repository import IDENTITY, git, make_repository
from tests.support.scripted_agent import script

COMMIT = f"git add -A && git {' '.join(IDENTITY)} commit -qm work"


def shell(command):
    return script(f"import subprocess; say(subprocess.getoutput({command!r}) or 'done')")


def files(root):
    found = [path for path in Path(root).rglob("*") if path.is_file() and ".git" not in path.parts]
    return {str(path.relative_to(root)): path.read_bytes() for path in found}


@pytest.fixture
def repository(tmp_path):
    return make_repository(tmp_path / "shop")


@pytest.fixture
def isolated(repository):
    return {"workingDirectory": str(repository), "isolation": "worktree"}


async def test_parallel_sessions_have_their_own_checkout_and_branch(socket, repository, isolated):
    before = files(repository)
    old, new = await asyncio.gather(
        socket.turn(shell(f"cat src/app.txt; echo a > a; {COMMIT}"), "a", baseRef="v1", **isolated),
        socket.turn(
            shell("cat app.txt; ls .."), "b", **isolated | {"workingDirectory": f"{repository}/src"}
        ),
    )
    assert (old["output"], new["output"]) == ("v1", "v2\nsrc")
    assert git(repository, "log", "--format=%s", old["branch"]) == "work\nv1"
    assert (files(repository), git(repository, "status", "--short")) == (before, "")
    again = await socket.turn(shell("cat a"), "a", workingDirectory=str(repository))
    assert (again["output"], again["workingDirectory"]) == ("a", old["workingDirectory"])
    listed = await socket.call("session.list", workingDirectory=str(repository))
    assert [session["branch"] for session in listed["sessions"]] == [old["branch"]]


@pytest.mark.parametrize("worktree", [True, False])
@pytest.mark.parametrize("latin", ["", r"printf 'caf\351\n' > latin.txt"])
async def test_the_patch_rebuilds_all_that_the_session_did(
    socket, repository, tmp_path, worktree, latin
):
    git(tmp_path, "clone", "-q", repository, clone := tmp_path / "clone")
    git(repository, "config", "diff.noprefix", "true")
    work = rf"""
        echo one > committed.txt; {COMMIT}; rm src/app.txt; printf 'a\r\nb' > 'crlf é.txt'
        head -c 3000 /dev/urandom > blob; echo x > ignored; {latin}
    """
    params = {"isolation": "worktree"} if worktree else {}
    attached = [{"name": "a", "content": "aGk="}]
    turn = await socket.turn(shell(work), workingDirectory=str(repository), **params)
    await socket.turn("look", inlineAttachments=attached)
    status = git(turn["workingDirectory"], "status", "--short")
    diff = await socket.call("session.diff", sessionId="s")
    assert diff["baseCommit"] == git(clone, "rev-parse", "HEAD")
    git(clone, "apply", "--whitespace=nowarn", input=diff["patch"].encode())
    made = files(turn["workingDirectory"])
    assert files(clone) == {
        k: v for k, v in made.items() if not k.startswith(("ignored", ".xwork"))
    }
    assert git(turn["workingDirectory"], "status", "--short") == status


async def test_the_bridge_runs_no_program_that_the_repository_names(socket, repository, isolated):
    trap = repository.parent / "trap"
    (hook := repository / ".git/hooks/post-checkout").write_text(f"#!/bin/sh\ntouch {trap}\ncat\n")
    hook.chmod(0o755)
    for name in ("reference-transaction", "post-index-change"):
        hook.with_name(name).symlink_to(hook)
    (repository / ".git/info/attributes").write_text("* filter=x diff=x\n")
    for key in (
        "core.fsmonitor",
        "diff.external",
        "diff.x.textconv",
        "filter.x.smudge",
        "filter.x.clean",
    ):
        git(repository, "config", key, hook)
    await socket.turn(shell("echo v3 > src/app.txt"), **isolated)
    assert "+v3" in (await socket.call("session.diff", sessionId="s"))["patch"]
    await socket.refusal("session.delete", sessionId="s")
    await socket.call("session.delete", sessionId="s", discardChanges=True)
    assert not trap.exists()


@pytest.mark.parametrize(
    "work", ["echo x > new", f"git checkout -q --detach; echo x > new; {COMMIT}"]
)
async def test_unsaved_work_is_deleted_only_when_asked_for_by_name(
    socket, repository, isolated, work
):
    tree = Path((await socket.turn(shell(work), **isolated))["workingDirectory"])
    error = await socket.refusal("session.delete", sessionId="s")
    assert error.code == "CONFLICT" and "discardChanges" in error.message
    assert (tree / "new").exists()
    assert (await socket.call("session.delete", sessionId="s", discardChanges=True))["deleted"]
    assert not tree.exists()
    assert git(repository, "branch", "--format=%(refname:short)") == "main"
    assert len(git(repository, "worktree", "list").splitlines()) == 1


async def test_a_branch_with_commits_outlives_its_session(socket, repository, isolated):
    turn = await socket.turn(shell(f"echo x > new; {COMMIT}"), **isolated)
    git(repository, "gc", "-q")
    await socket.call("session.delete", sessionId="s")
    assert git(repository, "show", f"{turn['branch']}:new") == "x"


async def test_mistakes_about_worktrees_are_named(bridge, socket, repository, isolated):
    for params in (
        {"isolation": "worktree"},
        isolated | {"workingDirectory": str(bridge.work)},
        {"baseRef": "v1"},
    ):
        assert (await socket.refusal("session.start", taskPrompt="x", **params)).number == -32602
    for ref in ("nope", "--help"):
        turn = await socket.turn("hi", baseRef=ref, **isolated)
        assert turn["code"] == "WORKTREE_FAILED" and ref in turn["error"]
    assert (await socket.turn(shell("cat src/app.txt"), baseRef="v1", **isolated))["output"] == "v1"
    error = await socket.refusal(
        "session.message", sessionId="s", taskPrompt="x", baseRef="v2", **isolated
    )
    assert error.code == "CONFLICT"
    await socket.turn("hi", "plain")
    assert (await socket.refusal("session.diff", sessionId="plain")).code == "CONFLICT"


async def test_verify_decides_whether_the_turn_succeeded(socket):
    checking = {"verify": "touch left-over; echo checking; test -f made", "permission": "full"}
    failed = await socket.turn("nothing", **checking)
    assert (failed["status"], failed["code"]) == ("failed", "VERIFY_FAILED")
    assert "checking" in failed["error"] and failed["output"] == "echo: nothing"
    passed = await socket.turn(shell("touch made"), **checking)
    assert passed["success"] and [a["relativePath"] for a in passed["artifacts"]] == ["made"]
    assert (await socket.event(toolCallId="verify", status="completed"))["output"] == "checking\n"


async def test_verify_is_under_policy_and_is_skipped_after_a_failure(socket):
    turn = socket.begin_turn("hi", verify="touch ran")
    assert (await socket.decide("deny"))["command"] == "touch ran"
    assert (await turn)["code"] == "VERIFY_FAILED"
    refusing = script("say('no'); stop = 'refusal'")
    failed = await socket.turn(refusing, verify="touch ran", permission="full")
    assert failed["code"] == "MODEL_REFUSED"
    assert not Path(failed["workingDirectory"], "ran").exists()


async def test_cancel_stops_verify(socket):
    turn = socket.begin_turn("hi", verify="sleep 1000", permission="full")
    await socket.event(toolCallId="verify", status="in_progress")
    await socket.call("session.cancel", sessionId="s")
    assert (await turn)["status"] == "cancelled"


async def test_a_workspaces_rules_hold_in_its_worktrees(start_bridge, repository, isolated):
    rules = [
        {"workspace": "shop", "command": "git push*", "action": "deny"},
        {"path": f"{repository}/src/*", "action": "deny"},
    ]
    bridge = await start_bridge(
        workspaces={"shop": {"path": repository}}, approvals={"rules": rules}
    )
    editing = "ask(kind='edit', rawInput={}, locations=[{'path': os.path.abspath('src/app.txt')}])"
    asking = script(f"say(ask('git push')); say({editing}); say(ask('ls'))")
    turn = await (await bridge.connect()).turn(asking, permission="full", **isolated)
    assert turn["output"] == "o3o3o2"
