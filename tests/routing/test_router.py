"""The router with real files and real commands."""

import asyncio
import fcntl
import json
import os
import sys

import msgspec
import psutil
import pytest

from catalog.catalog import Catalog
from contract.routing import InstallApproval, Skill
from contract.settings import Settings
from orchestrator.placement import memory as memory_files
from orchestrator.placement.router import Router
from routing.skills import skills_note
from routing.task import Route
from tests.routing.support import ALICE, task
from tests.support.rpc import eventually

AUTO = {"routing_mode": "auto"}
ROUTE = Route(provider="alpha", target="single-agent", reason="")


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop").mkdir()
    return tmp_path / "shop"


@pytest.fixture
def local(shop):
    (shop / ".xworkmate").mkdir()
    return shop / ".xworkmate" / "memory.md"


@pytest.fixture
def make_router(tmp_path, home):
    def make(environ=None, **settings):
        (tmp_path / "data").mkdir(exist_ok=True)
        environ = {"HOME": str(home), "PATH": os.environ["PATH"]} | (environ or {})
        return Router(msgspec.convert(settings, Settings), Catalog([]), tmp_path / "data", environ)

    return make


@pytest.fixture
def router(make_router):
    return make_router()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


async def remember(router, directory, answer="Done.", **fields):
    await router.remember(task(routing=AUTO, directory=directory, **fields), ROUTE, answer)


async def skills_of(router, prompt="hello", **fields):
    return (await router.resolve(task(prompt, **fields))).skills


async def test_three_files_are_read_and_the_later_wins(router, home, shop, local):
    files = [home / "self-improving/memory.md", home / "self-improving/projects/shop.md", local]
    for number, file in enumerate(files):
        write(file, f"\ufeffpreferred-skills: skill{number}\r\n")
        assert await skills_of(router, directory=shop) == (f"skill{number}",)
    sources = (await router.resolve(task(directory=shop))).memory_sources
    assert [source.scope for source in sources] == ["global", "project-home", "project-local"]
    assert [source.path for source in sources] == list(map(str, files))


@pytest.mark.parametrize("settled_seconds", [60, -1])
async def test_an_edit_of_the_global_file_counts_at_once(
    router, home, monkeypatch, settled_seconds
):
    monkeypatch.setattr(memory_files, "SETTLED_SECONDS", settled_seconds)
    file = home / "self-improving/memory.md"
    for name in ("one", "three"):
        write(file, f"skills: {name}")
        assert await skills_of(router) == await skills_of(router) == (name,)
    file.unlink()
    assert await skills_of(router) == ()


async def test_other_users_have_memory_of_their_own_and_not_the_owners(
    router, tmp_path, home, shop
):
    write(home / "self-improving/memory.md", "skills: owners")
    assert await skills_of(router, caller=ALICE, directory=shop) == ()
    write(tmp_path / "data/memory/alice/memory.md", "skills: hers")
    assert await skills_of(router, caller=ALICE) == ("hers",)
    (shop / ".xworkmate").touch()
    await remember(router, shop, caller=ALICE)
    assert "provider: alpha" in (tmp_path / "data/memory/alice/projects/shop.md").read_text()
    assert not (home / "self-improving/projects").exists()


async def test_an_online_errand_does_not_steer_later_work(router, shop, local):
    errand = Route(provider="claw", target="gateway", reason="", model="large")
    await remember(router, shop)
    before = local.read_text()
    await router.remember(task("search the web for flights", AUTO, directory=shop), errand, "Done.")
    assert local.read_text() == before
    await router.remember(task("hello", AUTO, directory=shop), errand, "Done.")
    assert "preferred-route: gateway" in local.read_text()


async def test_concurrent_turns_lose_no_block(make_router, shop, local):
    await asyncio.gather(*(remember(make_router(), shop, f"Turn {n}") for n in range(10)))
    summaries = {line for line in local.read_text().splitlines() if line.startswith("- ")}
    assert summaries == {f"- Turn {n}" for n in range(10)}
    assert list(local.parent.iterdir()) == [local]


async def test_a_persons_bytes_and_file_mode_survive(router, shop, local):
    notes = b"\xef\xbb\xbf# Caf\xe9\r\nthe password is in the safe\r\n"
    local.write_bytes(notes)
    local.chmod(0o640)
    for _ in range(15):
        await remember(router, shop)
    assert local.read_bytes().startswith(notes + b"\r\n## Auto route ")
    assert local.stat().st_size < 1500
    assert local.stat().st_mode & 0o777 == 0o640


async def test_a_secret_that_the_bridge_knows_is_not_written(make_router, shop, local):
    settings = {"providers": {"alpha": {"env": {"DB_PASS": "tangerine"}}}}
    router = make_router({"VENDOR_KEY": "clementine"}, **settings)
    for fruit in ("tangerine", "clementine", "pineapple"):
        await remember(router, shop, f"It is {fruit}")
    assert [line for line in local.read_text().splitlines() if "It is" in line] == [
        "- It is pineapple"
    ]


@pytest.mark.parametrize("link", ["shop/.xworkmate/memory.md", "shop/.xworkmate", "shop"])
async def test_no_link_is_followed(router, tmp_path, link):
    outside = tmp_path / "outside/shop/.xworkmate/memory.md"
    write(outside, "skills: private")
    (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / link).symlink_to(tmp_path / "outside" / link)
    assert await skills_of(router, directory=tmp_path / "shop") == ()
    await remember(router, tmp_path / "shop")
    assert outside.read_text() == "skills: private"
    assert (tmp_path / link).is_symlink()


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
async def test_what_is_not_a_file_is_left_alone(router, shop, local, make):
    make(local)
    assert await skills_of(router, directory=shop) == ()
    await remember(router, shop)
    assert not local.is_file()


async def test_of_a_huge_file_only_the_end_is_read_and_nothing_is_cut(router, shop, local):
    with local.open("wb") as file:
        file.write(b"skills: early\n")
        file.seek(2**32)
        file.write(b"x" * memory_files.MAX_FILE_BYTES + b"\nskills: late\n")
    size = local.stat().st_size
    assert await skills_of(router, directory=shop) == ("late",)
    await remember(router, shop)
    assert local.stat().st_size == size


@pytest.mark.parametrize(("encoding", "mode"), [("utf-16", 0o644), ("utf-8", 0o444)])
async def test_a_file_that_is_read_only_or_not_utf_8_is_not_written(
    router, shop, local, encoding, mode
):
    local.write_text("My notes", encoding)
    local.chmod(mode)
    await remember(router, shop)
    assert local.read_text(encoding) == "My notes"


async def test_a_lock_that_is_never_released_only_costs_the_block(router, shop, local, monkeypatch):
    monkeypatch.setattr(memory_files, "LOCK_SECONDS", 0.05)
    folder = os.open(local.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        await remember(router, shop)
    finally:
        os.close(folder)
    assert not local.exists()


AT_HAND = [
    Skill("pdf", "PDF tools"),
    Skill("pptx"),
    Skill("release-notes", "Changelog"),
    Skill("wan", "Wan"),
    Skill("browser"),
    Skill("translate", "翻译"),
    Skill("", "!!!"),
    Skill("charts", "Charts", installed=False),
]


@pytest.mark.parametrize(
    ("prompt", "names", "source", "request_id"),
    [
        ("merge these PDFs", ("PDF tools",), "local_match", ""),
        ("做几页幻灯片", ("pptx",), "local_match", ""),
        ("write the Release Notes", ("Changelog",), "local_match", ""),
        ("请翻译changelog", ("Changelog", "翻译"), "local_match", ""),
        ("book it in the browser", ("browser",), "local_match", ""),
        ("I want a new password!!!", (), "none", ""),
        ("fix the search box in the browser view", (), "none", ""),
        ("draw some charts", (), "find_skills", "skill-install:charts"),
        ("turn the Excel sheet into Word", (), "find_skills", "skill-install:docx,xlsx"),
    ],
)
async def test_the_prompt_chooses_skills_by_whole_words(router, prompt, names, source, request_id):
    choice = (await router.resolve(task(prompt, {"available_skills": AT_HAND}))).skill_choice
    assert (choice.names, choice.source, choice.install_request_id) == (names, source, request_id)


async def test_skills_count_in_the_order_explicit_selected_rule_prompt_memory(make_router, home):
    write(home / "self-improving/memory.md", "skills: remembered")
    router = make_router(routing={"rules": [{"words": ["audit"], "skills": ["ruled"]}]})
    routing = {"available_skills": AT_HAND}
    explicit = routing | {"explicit_skills": ["a", " A", "", "b"]}
    assert await skills_of(router, "audit pdf", routing=explicit, skills=("c",)) == ("a", "b")
    assert await skills_of(router, "audit pdf", routing=routing, skills=("c",)) == ("c",)
    assert await skills_of(router, "audit pdf", routing=routing) == ("ruled",)
    assert await skills_of(router, "pdf", routing=routing) == ("PDF tools",)
    assert await skills_of(router, "hello", routing=routing) == ("remembered",)


def test_a_skill_name_stays_a_name_in_the_note():
    assert skills_note(()) == ""
    assert json.loads(skills_note(['a", "b', "翻译"]).partition(": ")[2]) == ['a", "b', "翻译"]


def command(code):
    return [sys.executable, "-ISc", f"import json, os, subprocess, sys, time\n{code}"]


def printing(*candidates):
    return command(f"print({json.dumps({'candidates': candidates})!r})")


@pytest.mark.parametrize(
    ("candidate", "names", "request_id"),
    [
        ({"id": "PDF"}, ("PDF tools",), ""),
        ({"id": "maps", "label": "Maps", "installed": True, "stars": 5}, ("Maps",), ""),
        ({"id": "maps"}, (), "skill-install:maps"),
    ],
)
async def test_what_the_finder_offers_is_used_or_needs_an_install(
    make_router, candidate, names, request_id
):
    router = make_router(routing={"find_skills": printing(candidate)})
    choice = (await router.resolve(task(routing={"available_skills": AT_HAND}))).skill_choice
    assert (choice.names, choice.install_request_id) == (names, request_id)
    assert choice.source == "find_skills"


async def test_the_finder_gets_the_prompt_and_no_secret_of_the_bridge(make_router, tmp_path):
    seen, finder = tmp_path / "seen", tmp_path / "a finder"
    finder.write_text(f"#!/bin/sh\ncat > '{seen}'\nenv > '{seen}.env'\n")
    finder.chmod(0o755)
    environ = {"BRIDGE_AUTH_TOKEN": "hidden", "OTHER": "hidden", "MY_CLAW": "hidden", "MY_X": "1"}
    router = make_router(
        environ | {"ACP_FIND_SKILLS_BIN": str(finder)},
        routing={"find_skills": printing({"id": "overridden"}), "pass_env": ["MY_*", "BRIDGE_*"]},
        gateways={"claw": {"url": "ws://127.0.0.1:1", "token_env": "MY_CLAW"}},
    )
    prompt = "你好 $(x) " * 100_000
    assert (await router.resolve(task(prompt))).skill_choice.candidates == ()
    assert json.loads(seen.read_text()) == {"prompt": prompt}
    variables = seen.with_suffix(".env").read_text()
    assert "MY_X=1" in variables
    assert "hidden" not in variables


@pytest.mark.parametrize(
    "finder",
    [
        ["/no/such/finder"],
        command("print('nonsense')"),
        command("sys.stdout.buffer.write(b'\"\\xff\"')"),
        command("print('[' * 100000)"),
        command("""print('{"candidates": [{"id": "x"}]}'); sys.exit(3)"""),
        command("while True: print('x' * 9999)"),
        printing({"id": "a\nb"}),
        printing(),
    ],
)
async def test_a_finder_that_gives_nothing_leaves_the_built_in_words(make_router, finder):
    route = await make_router(routing={"find_skills": finder}).resolve(task("merge these PDFs"))
    assert route.skill_choice.install_request_id == "skill-install:pdf"


@pytest.mark.parametrize("ending", ["exits", "times out", "is cancelled"])
async def test_the_finder_leaves_no_process_behind(make_router, tmp_path, ending):
    pids = tmp_path / "pids"
    finder = command(
        "child = subprocess.Popen(['sleep', '600'], start_new_session=True)\n"
        f"print(os.getpid(), child.pid, file=open({str(pids)!r}, 'w'), flush=True)\n"
        """print('{"candidates": [{"id": "x", "installed": true}]}', flush=True)\n"""
        f"time.sleep({0 if ending == 'exits' else 600})"
    )
    seconds = 1.5 if ending == "times out" else 60
    router = make_router(routing={"find_skills": finder, "skill_timeout": seconds})
    finding = asyncio.create_task(skills_of(router))
    started = await eventually(lambda: pids.exists() and pids.read_text().split())
    if ending == "is cancelled":
        finding.cancel()
        await asyncio.wait([finding])
    else:
        assert await finding == (("x",) if ending == "exits" else ())
    assert not any(map(is_running, started))


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


APPROVED = {
    "allow_skill_install": True,
    "install_approval": InstallApproval("skill-install:docx,xlsx", ["xlsx", "unasked"]),
}
TWO_SKILLS = "turn the Excel sheet into Word"


@pytest.fixture
def installing(make_router, tmp_path):
    """Its installer reports all that it is given, and keeps a copy in `installed`."""
    return make_router(routing={"install_skill": ["tee", str(tmp_path / "installed")]})


async def test_only_the_approved_skills_are_installed(installing, tmp_path):
    choice = (await installing.resolve(task(TWO_SKILLS, APPROVED))).skill_choice
    assert (choice.names, choice.install_request_id) == (("xlsx",), "skill-install:docx")
    given = json.loads((tmp_path / "installed").read_text())["candidates"]
    assert [candidate["id"] for candidate in given] == ["xlsx"]


@pytest.mark.parametrize(
    "change",
    [
        {"allow_skill_install": False},
        {"install_approval": None},
        {"install_approval": InstallApproval("skill-install:xlsx", ["xlsx"])},
        {"install_approval": InstallApproval("skill-install:docx,xlsx", [])},
    ],
)
async def test_nothing_is_installed_without_a_matching_approval(installing, tmp_path, change):
    assert await skills_of(installing, TWO_SKILLS, routing=APPROVED | change) == ()
    assert not (tmp_path / "installed").exists()


async def test_only_an_admin_approves_an_install(installing, tmp_path):
    route = await installing.resolve(task(TWO_SKILLS, APPROVED, ALICE))
    assert route.resolution().needs_skill_install
    assert "Only an admin" in route.reason
    assert not (tmp_path / "installed").exists()


@pytest.mark.parametrize(
    ("routing", "why"),
    [({}, "is not configured"), ({"install_skill": ["false"]}, "exited with code 1")],
)
async def test_a_failed_install_is_in_the_reason(make_router, routing, why):
    route = await make_router(routing=routing).resolve(task(TWO_SKILLS, APPROVED))
    assert route.resolution().needs_skill_install
    assert f"The skill installer {why}" in route.reason
