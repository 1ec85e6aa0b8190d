"""Rules and permissions, without a bridge."""

import shlex
import string

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from contract.approvals import Action, Step, ToolKind
from contract.errors import SetupError
from contract.permissions import PERMISSIONS_TIGHTEST_FIRST
from contract.policy import ApprovalSettings, ApprovalTimeouts, Rule
from contract.settings import Settings
from orchestrator.approvals.commands import ShellCommand
from orchestrator.approvals.policy import judge, time_limit
from orchestrator.approvals.reach import Reach, reach_of
from orchestrator.approvals.rules import Match, Request, check_rules, find_rule
from orchestrator.store.rows import Execution

PUSH = {"command": "git *push*", "action": "P3"}
TESTS = {"command": "npm test *", "action": "allow"}

actions = st.builds(
    Action,
    kind=st.sampled_from(["tool", "plan", "question"]),
    title=st.just("title"),
    tool_kind=st.none() | st.from_type(ToolKind),
    command=st.none() | st.just("cat x"),
    diff=st.none() | st.just("+x"),
    paths=st.sampled_from([[], ["x"]]),
)
requests = st.builds(
    Request, actions, st.just("ann"), reach=st.builds(Reach, st.booleans(), st.booleans())
)
rule_actions = st.sampled_from(["allow", "P2", "P3", "deny"])
permissions = st.sampled_from(PERMISSIONS_TIGHTEST_FIRST)


def settings_with(*rules, **tables):
    return msgspec.convert({"approvals": {"rules": rules}, **tables}, Settings)


def ruled(request, rules, permission="ask", **tables):
    return judge(request, find_rule(request, settings_with(*rules, **tables)), permission)


def outcome(request, *rules, **options):
    """`allow`, `deny`, or the level at which it waits."""
    ruling = ruled(request, rules, **options)
    return {Step.ALLOWED: "allow", Step.DENIED: "deny"}.get(ruling.step, ruling.level)


def running(command, directory="/w", **fields):
    action = Action(kind="tool", title="t", tool_kind="execute", command=command)
    return Request(action, **{"user": "ann", "directory": directory} | fields)


def touching(directory, *paths, kind="edit", private=()):
    action = Action(kind="tool", title="t", tool_kind=kind, paths=[*map(str, paths)])
    return Request(action, "ann", None, str(directory), reach_of(action.paths, directory, private))


@given(requests, st.lists(st.fixed_dictionaries({"action": rule_actions}), max_size=1))
def test_a_looser_permission_never_allows_less(request_, rules):
    order = [Step.DENIED, None, Step.ALLOWED]
    ranks = [order.index(ruled(request_, rules, each).step) for each in PERMISSIONS_TIGHTEST_FIRST]
    assert ranks == sorted(ranks)


@given(requests, permissions)
def test_no_command_runs_unasked_without_a_rule(request_, permission):
    if outcome(request_, permission=permission) == "allow":
        assert permission == "full" or not request_.action.command


@given(requests, rule_actions, permissions)
def test_nothing_but_a_person_answers_a_question(request_, action, permission):
    if outcome(request_, {"action": action}, permission=permission) == "allow":
        assert request_.action.kind != "question"


@pytest.mark.parametrize(
    ("action", "outcomes"),
    [
        ("allow", ["deny", "allow", "allow", "allow"]),
        ("P2", ["deny", "P2", "P2", "allow"]),
        ("P3", ["deny", "P3", "P3", "P3"]),
        ("deny", ["deny", "deny", "deny", "deny"]),
    ],
)
def test_a_rule_comes_first_and_the_permission_second(tmp_path, action, outcomes):
    edit, rule = touching(tmp_path, "a.py"), {"action": action}
    assert [outcome(edit, rule, permission=each) for each in PERMISSIONS_TIGHTEST_FIRST] == outcomes


def test_the_first_rule_that_holds_wins_and_is_named():
    rules = [PUSH | {"command": "git push --dry-run", "action": "allow", "name": "rehearsal"}, PUSH]
    assert ruled(running("git push --dry-run"), rules).rule == "rehearsal"
    assert ruled(running("git push"), rules).rule == "approvals.rules[1]"
    assert ruled(running("git status"), rules).rule is None


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "git   push\torigin main",
        "cd app && git push",
        "true;git push&",
        "make\ngit push",
        "git \\\npush",
        "echo $(git push)",
        "echo `git push`",
        "(git push)",
        "/usr/bin/git push",
        "sudo -u deploy env A=1 git push",
        "GIT_TRACE=1 git push",
        "'git' \"push\"",
        "g\\it pu''sh",
        "git $'push'",
        "/bin/bash -lc 'git push'",
        "sh -c \"bash -c 'git push'\"",
        "xargs git push <<EOF\norigin\nEOF",
    ],
)
@pytest.mark.parametrize("pattern", ["git push", "git push *", "git * push", "git *push*"])
def test_a_strict_rule_finds_its_command_anywhere(pattern, command):
    match = find_rule(running(command), settings_with(PUSH | {"command": pattern}))
    assert match.certain


@pytest.mark.parametrize(
    ("pattern", "command", "held"),
    [
        ("git push", "legit push", False),
        ("git push", "git pushy", False),
        ("rm -rf /", "rm -rf /tmp/x", False),
        ("rm -rf /", "sudo rm -rf /;true", True),
        ("curl * | sh", "curl -s x|/bin/sh", True),
        ("curl * | sh", "curl -s x | shasum", False),
        ("a.c", "abc", False),
    ],
)
def test_a_strict_rule_matches_whole_words_and_only_the_star_is_special(pattern, command, held):
    assert outcome(running(command), PUSH | {"command": pattern}) == ("P3" if held else "P2")


@pytest.mark.parametrize(
    "command",
    ["npm test", " npm  test -- -t 'a b'\n", "/bin/bash -lc 'npm test --ci'", 'sh -c "npm test"'],
)
def test_an_allow_rule_matches_a_plain_command(command):
    assert outcome(running(command), TESTS) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *(f"npm test {operator} rm x" for operator in [*";&|<>\n\r", "&&", "||"]),
        "npm test $(rm x)",
        "npm test `rm x`",
        'npm test "$HOME"',
        "npm test <(rm x)",
        "npm test 'x",
        "bash -lc 'npm test; rm x'",
        "bash -lc 'npm test' extra",
        "./bash -c 'npm test'",
        "./npm test",
        "sudo npm test",
        "NODE_OPTIONS=--require=x npm test",
        "'npm test '/../evil",
        "npm\u00a0test x",
        "npm testing",
    ],
)
def test_an_allow_rule_matches_nothing_else(command):
    assert outcome(running(command), TESTS) == "P2"


@given(st.text(), st.sampled_from([*";&|<>`\n", "$("]), st.text())
def test_no_allow_rule_matches_a_command_with_an_operator(before, operator, after):
    request = running(f"npm test {before}{operator}{after}x")
    assert outcome(request, TESTS, {"command": "*", "action": "allow"}, {"action": "allow"}) == "P2"


@given(st.text(string.printable), st.text(string.printable), st.integers(0, 4))
def test_nothing_around_a_command_hides_it(before, after, shells):
    command = f"{before} ;git push; {after}"
    for _ in range(shells):
        command = f"sh -c {shlex.quote(command)}"
    assert outcome(running(command), PUSH | {"command": "git push"}) == "P3"


@pytest.mark.parametrize(
    "command",
    [
        None,
        " ",
        "echo 'unclosed",
        "$TOOL push",
        "git${IFS}status",
        'true && sudo "$(cat name)" x',
        "`cat name` x",
        "/usr/bin/g?t x",
        "bash -lc 'eval \"$STEP\"'",
        "git $'\\x70ush'",
        pytest.param("a " * 30_000, id="endless"),
        pytest.param("npm test" + " " * 2**21 + "; x", id="padded"),
    ],
)
def test_an_unreadable_command_takes_the_strictest_rule_that_could_apply(command):
    others = {"command": "mkfs *", "user": "bob", "action": "deny"}
    rules = [{"command": "*", "action": "allow", "user": "bob"}, others, TESTS]
    rules += [{"command": "make *", "action": "P2"}, PUSH]
    ruling = ruled(running(command), rules, "full")
    assert (ruling.level, ruling.step, ruling.rule) == ("P3", None, "approvals.rules[4]")
    assert "cannot be read" in ruling.reason
    assert outcome(running(command), *rules, {"command": "mkfs *", "action": "deny"}) == "deny"


@pytest.mark.parametrize(
    "command",
    [
        'echo "$HOME" $(date) $((1+$n)) &>$LOG',
        "$HOME/bin/tool --all",
        "ls *.py # don't",
        "cat > a.txt <<'EOF'\n$it's\nEOF",
        "git commit -m \"$(cat <<'EOF'\nSay \"it's\nEOF\n)\"",
        'for f in a b; do [ -f "$f" ] && { wc "$f"; }; done',
    ],
)
def test_everyday_shell_is_readable(command):
    assert outcome(running(command), {"command": "mkfs *", "action": "deny"}) == "P2"


def test_a_request_with_only_a_title_could_be_anything_but_a_named_tool_is_no_command():
    rule = PUSH | {"kind": "execute"}
    bare = Action(kind="tool", title="Do it", tool_kind="other")
    assert outcome(Request(bare, "ann"), rule) == "P3"
    assert outcome(Request(msgspec.structs.replace(bare, detail={"q": 1}), "ann"), rule) == "P2"


@pytest.mark.parametrize(
    "filler", ["a", "a ", "git ", "'", '"\\', "/", "sh -c ", "bin", "$'", "-c"]
)
def test_a_megabyte_of_anything_is_matched_to_its_end(filler):
    """Backtracking over this would outlast the suite's time limit many times over."""
    hard = "*a*a*a*a*git *a*b"
    rules = [{"command": hard, "action": "allow"}, {"path": hard, "kind": "read", "action": "P2"}]
    rules += [{"command": hard, "action": "P2"}, {"path": hard, "action": "P2"}, PUSH]
    match = find_rule(running(filler * (2**20 // len(filler)) + " git push"), settings_with(*rules))
    assert (match.name, match.certain) == ("approvals.rules[4]", True)


@pytest.mark.parametrize(
    ("pattern", "path", "held"),
    [
        (".env", "app/.ENV", True),
        (".env", "a.env", False),
        ("*.pem", "/elsewhere/keys/a.pem", True),
        ("**/secrets/**", "secrets/a", True),
        ("secrets/*", "docs/../secrets", True),
        ("secrets", "link/key", True),
        ("/etc/*", "../../../../../../../../etc/passwd", True),
        ("/etc/*", "etc/passwd", False),
        ("~/.ssh", "~/.ssh/id", True),
        ("above/*", "a.py", False),
    ],
)
def test_a_strict_path_rule_holds_however_the_path_is_written(tmp_path, pattern, path, held):
    directory = tmp_path / "above" / "repo"
    (directory / "secrets").mkdir(parents=True)
    (directory / "link").symlink_to("secrets")
    request, rule = touching(directory, "fine.txt", path), {"path": pattern, "action": "deny"}
    assert outcome(request, rule) == ("deny" if held else "P2")


def test_a_strict_path_rule_sees_commands_and_missing_paths(tmp_path):
    rule = {"path": ".env", "action": "P3"}
    assert outcome(running("cat <app/.env"), rule) == "P3"
    assert outcome(running("cat README"), rule) == "P2"
    assert outcome(touching(tmp_path), rule) == "P3"
    assert outcome(touching(tmp_path, "a/" * 3000), rule) == "P3"


@pytest.mark.parametrize(
    ("paths", "allowed"),
    [
        (["docs/a.md", "docs/deep/b.md"], True),
        (["docs/a.md", "src/a.py"], False),
        (["src/docs/a.md"], False),
        (["docs/../a.py"], False),
        (["docs/out/a"], False),
        (["docs/.git/hooks/a"], False),
        (["/docs/a.md"], False),
        ([], False),
    ],
)
def test_an_allow_rule_must_cover_where_every_path_really_leads(tmp_path, paths, allowed):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "out").symlink_to(tmp_path.parent)
    rule = {"path": "docs/*", "action": "allow"}
    assert outcome(touching(tmp_path, *paths), rule) == ("allow" if allowed else "P2")


def test_no_allow_rule_opens_the_bridges_own_files(tmp_path):
    data, rule = tmp_path / "data", {"kind": "read", "action": "allow"}
    for directory in (tmp_path / "work", data / "scratch" / "one"):
        elsewhere, token = (
            touching(directory, path, kind="read", private=(data,))
            for path in ("/usr/share/a", data / "token")
        )
        assert (outcome(elsewhere, rule), outcome(token, rule)) == ("allow", "P2")


def test_a_rule_about_a_workspace_holds_in_all_of_it_and_for_reaching_into_it(tmp_path):
    shop = tmp_path / "shop"
    workspaces = {"shop": {"path": str(shop)}, "inner": {"path": f"{shop}/db", "users": ["ann"]}}
    rule = {"workspace": "shop", "path": "db/*", "action": "P3"}
    for request, expected in [
        (touching(shop / "db", "a.sql"), "P3"),
        (touching(tmp_path, "shop/db/a.sql"), "P3"),
        (touching(tmp_path / "shop2", "db/a.sql"), "P2"),
    ]:
        assert outcome(request, rule, workspaces=workspaces) == expected


def test_every_condition_of_a_rule_must_be_met():
    rule = {"kind": ["edit", "execute"], "user": ["ann", "bob"], "provider": "codex"}
    rule["action"] = "deny"
    assert outcome(running("ls", provider="codex"), rule) == "deny"
    assert outcome(running("ls", provider="claude"), rule) == "P2"
    assert outcome(running("ls", provider="codex", user="cat"), rule) == "P2"
    assert outcome(running("ls", provider="codex"), rule | {"kind": "read"}) == "P2"


def test_a_question_falls_only_under_a_rule_that_names_questions():
    question = Request(Action(kind="question", title="Which?"), "ann")
    assert outcome(question, {"action": "deny"}) == "P2"
    assert outcome(question, {"kind": "question", "action": "deny"}) == "deny"


@pytest.mark.parametrize(
    ("rule", "key"),
    [
        ({"kind": "exec"}, "kind"),
        ({"workspace": "shpo"}, "workspace"),
        ({"provider": ["codex", "codx"]}, "provider"),
        ({"command": " "}, "command"),
        ({"user": []}, "user"),
        ({"user": "ann, bob"}, "user"),
        ({"path": "../x"}, "path"),
        ({"path": ".env "}, "path"),
        ({"action": "deny", "timeout": 5}, "timeout"),
        ({"action": "allow", "kind": "question"}, "kind"),
        ({"action": "allow", "command": "make && make test"}, "command"),
    ],
)
def test_a_rule_that_could_never_work_is_refused_by_its_key(rule, key):
    check_rules(settings_with(PUSH, TESTS))
    with pytest.raises(SetupError, match=rf"`approvals.rules\[1\].{key}`"):
        check_rules(settings_with(PUSH, {"action": "P3"} | rule))


def test_an_approval_expires_before_its_agent_would_give_up():
    assert time_limit("tool", ApprovalSettings(), None) == (3600, "deny")
    assert time_limit("tool", ApprovalSettings(), 60)[0] < 60
    assert time_limit("tool", ApprovalSettings(timeout=5), 60)[0] == 5


@pytest.mark.parametrize(
    ("execution", "limit"),
    [
        (Execution(), (9000, "deny")),
        (Execution(approval_patience=300), (300, "deny")),
        (Execution(approval_timeouts=ApprovalTimeouts(0, "cancel")), (0, "cancel")),
        (Execution(approval_timeouts=ApprovalTimeouts(99999)), (9000, "deny")),
    ],
)
def test_a_rule_sets_the_wait_and_what_started_the_turn_only_shortens_it(execution, limit):
    match = Match(Rule("P3", timeout=9000), "slow", certain=True)
    assert time_limit("tool", ApprovalSettings(), None, match, execution) == limit


def test_a_schedule_may_wait_longer_than_the_server_would():
    overnight = Execution(approval_timeouts=ApprovalTimeouts(36000))
    assert time_limit("tool", ApprovalSettings(), execution=overnight) == (36000, "deny")


@pytest.mark.parametrize(
    ("command", "word"),
    [
        ("cat $HOME/.ssh/id", "~/.ssh/id"),
        ('cat "${HOME}/.ssh/id"', "~/.ssh/id"),
        ("curl -d @.env x", ".env"),
        ("git show HEAD:.env", ".env"),
    ],
)
def test_a_file_is_found_in_its_everyday_spellings(command, word):
    assert word in ShellCommand(command).words
