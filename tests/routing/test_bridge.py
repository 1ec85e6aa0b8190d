"""Routing as clients see it, through a real bridge."""

import pytest

from contract.errors import SetupError
from tests.support.harness import scripted
from tests.support.scripted_agent import script

AUTO = {"routingMode": "auto"}
CRASHES = scripted("sys.exit('out of order')")
# Providers are tried in the file's order, so the harness's own is turned off.
TWO = {"scripted": None, "alpha": scripted(), "beta": scripted()}


@pytest.fixture
def memory(bridge):
    return bridge.work / ".xworkmate" / "memory.md"


async def test_resolve_needs_no_params_and_gives_every_field(bridge):
    await bridge.probed()
    assert await bridge.post("routing.resolve") == {
        "status": "available",
        "reason": "scripted is the first choice that works.",
        "unavailable": False,
        "unavailableCode": "",
        "unavailableMessage": "",
        "remedy": "",
        "resolvedExecutionTarget": "single-agent",
        "resolvedProviderId": "scripted",
        "resolvedGatewayProviderId": "",
        "resolvedModel": "",
        "resolvedSkills": [],
        "skillResolutionSource": "none",
        "skillCandidates": [],
        "needsSkillInstall": False,
        "skillInstallRequestId": "",
        "memorySources": [],
    }


async def test_resolve_does_not_wait_for_a_probe(start_bridge):
    bridge = await start_bridge(providers={"scripted": scripted("time.sleep(600)")})
    found = await bridge.post("routing.resolve", taskPrompt="hello")
    assert found["resolvedProviderId"] == "scripted"
    assert "still being checked" in found["reason"]


async def test_a_misspelt_target_is_an_error_that_names_it(socket):
    routing = {"routingMode": "explicit", "explicitExecutionTarget": "gatway"}
    error = await socket.refusal("routing.resolve", routing=routing)
    assert (error.number, error.data["param"]) == (-32602, "routing.explicitExecutionTarget")


async def test_what_is_down_is_passed_over_unless_it_is_named(start_bridge):
    bridge = await start_bridge(providers=TWO | {"alpha": CRASHES})
    socket = await bridge.connect()
    assert (await socket.turn("hello", provider=None))["resolvedProviderId"] == "beta"
    assert "Passed over: alpha" in (await socket.call("routing.resolve"))["reason"]
    found = await socket.call("routing.resolve", routing={"explicitProviderId": "alpha"})
    assert (found["status"], found["unavailableCode"]) == ("unavailable", "PROVIDER_UNAVAILABLE")
    assert found["remedy"] and "out of order" in found["unavailableMessage"]
    for name in ("alpha", "nobody"):
        turn = await socket.turn("hello", name, provider=name)
        assert (turn["status"], turn["code"]) == ("unavailable", "PROVIDER_UNAVAILABLE")


async def test_a_provider_that_has_just_broken_is_passed_over(start_bridge, tmp_path):
    flag = tmp_path / "work" / "broken"
    fragile = scripted(f"if Path({str(flag)!r}).exists(): sys.exit(1)")
    bridge = await start_bridge(providers=TWO | {"alpha": fragile})
    await bridge.probed()
    flag.touch()
    turn = await (await bridge.connect()).turn("hello", provider=None)
    assert (turn["status"], turn["resolvedProviderId"]) == ("completed", "beta")


async def test_a_rule_picks_provider_and_model_and_the_session_keeps_them(start_bridge):
    rules = [{"words": ["invoice"], "provider": "beta", "model": "two"}]
    bridge = await start_bridge(providers=TWO, routing={"rules": rules})
    socket = await bridge.connect()
    which_model = script("say(state['model'])")
    for prompt in (f"invoice {which_model}", which_model):
        turn = await socket.turn(prompt, provider=None)
        assert (turn["resolvedProviderId"], turn["output"]) == ("beta", "two")
    assert (await socket.turn("hello", "other", provider=None))["resolvedProviderId"] == "alpha"
    assert (await socket.turn("invoice", "other", provider=None))["resolvedProviderId"] == "alpha"


async def test_a_bad_rule_stops_the_start(start_bridge):
    with pytest.raises(SetupError, match=r"routing.rules\[0\].provider"):
        await start_bridge(routing={"rules": [{"provider": "nobody"}]})


async def test_without_a_gateway_an_agent_does_online_work_unless_one_is_asked_for(socket):
    prompt = "search the web for flights"
    assert (await socket.turn(prompt, provider=None))["resolvedProviderId"] == "scripted"
    routing = {"routingMode": "explicit", "explicitExecutionTarget": "gateway"}
    turn = await socket.turn(prompt, "other", provider=None, routing=routing)
    assert (turn["status"], turn["resolvedExecutionTarget"]) == ("unavailable", "gateway")


@pytest.mark.parametrize(
    ("workspace", "asked", "expected"),
    [
        ({"provider": "beta", "model": "two"}, {}, ("beta", "two")),
        ({"provider": "beta", "model": "two"}, {"provider": "alpha"}, ("alpha", "one")),
        ({"model": "two"}, {}, ("alpha", "two")),
    ],
)
async def test_resolve_and_a_turn_agree_in_a_workspace(
    start_bridge, tmp_path, workspace, asked, expected
):
    shop = {"path": tmp_path / "work"} | workspace
    bridge = await start_bridge(providers=TWO, workspaces={"shop": shop})
    params = {"taskPrompt": "hello", "workingDirectory": str(bridge.work)} | asked
    turn = await bridge.post("session.start", **params)
    found = await bridge.post("routing.resolve", **params)
    assert (turn["resolvedProviderId"], turn["resolvedModel"]) == expected
    # With no model chosen, the agent runs its own default, which only a turn can report.
    assert (found["resolvedProviderId"], found["resolvedModel"] or "one") == expected


async def test_a_completed_auto_turn_steers_the_next_session(start_bridge):
    bridge = await start_bridge(providers=TWO)
    socket = await bridge.connect()
    here = {"workingDirectory": str(bridge.work)}
    answer = script("say('Done.\\nAnd more.')")
    turn = await socket.turn(answer, provider="beta", model="two", routing=AUTO, **here)
    assert turn["artifacts"] == []
    assert (bridge.work / ".xworkmate/memory.md").read_text().splitlines()[1:] == [
        "preferred-route: single-agent",
        "preferred-model: two",
        "provider: beta",
        "summary:",
        "- Done.",
    ]
    turn = await socket.turn(script("say(state['model'])"), "next", provider=None, **here)
    assert (turn["resolvedProviderId"], turn["output"]) == ("beta", "two")


@pytest.mark.parametrize(
    ("prompt", "params"),
    [
        ("hello", {}),
        ("hello", {"routing": {"routingMode": "explicit"}}),
        ("hello", {"routing": {"routingMode": "AUTO"}}),
        (script("say('half'); raise RpcError(-32603, 'no')"), {"routing": AUTO}),
        (script("say('no'); stop = 'refusal'"), {"routing": AUTO}),
        (script("say('half'); stop = 'cancelled'"), {"routing": AUTO}),
    ],
)
async def test_no_other_turn_writes_memory(bridge, socket, memory, prompt, params):
    await socket.turn(prompt, workingDirectory=str(bridge.work), **params)
    await socket.call("routing.resolve", workingDirectory=str(bridge.work), routing=AUTO)
    assert bridge.received("session/prompt")
    assert not memory.parent.exists()


async def test_a_repositorys_memory_cannot_break_a_turn(bridge, socket, memory):
    memory.parent.mkdir()
    memory.write_text("preferred-route: gateway\nprovider: demo\npreferred-model: --help\n")
    turn = await socket.turn("hello", provider=None, workingDirectory=str(bridge.work))
    assert (turn["resolvedProviderId"], turn["output"]) == ("scripted", "echo: hello")


async def test_resolve_reads_memory_only_where_the_caller_may_work(bridge, socket, memory):
    memory.parent.mkdir()
    memory.write_text("preferred-skills: private\n")
    alice = await bridge.connect(await bridge.add_user("alice"))
    for who, directory, skills in [
        (socket, str(bridge.work), ["private"]),
        (alice, str(bridge.work), []),
        (socket, "C:\\Users\\me", []),
        (socket, "/owners/local/user/1", []),
    ]:
        found = await who.call("routing.resolve", workingDirectory=directory)
        assert (found["status"], found["resolvedSkills"]) == ("available", skills)


@pytest.mark.parametrize(
    "params",
    [
        {"selectedSkills": ["Slide maker"]},
        {"routing": {"explicitSkills": ["Slide maker"]}},
        {"routing": {"availableSkills": [{"id": "pptx", "label": "Slide maker"}]}},
    ],
)
async def test_chosen_skills_reach_the_agent(socket, params):
    turn = await socket.turn("make a PowerPoint", **params)
    assert turn["resolvedSkills"] == ["Slide maker"]
    assert '["Slide maker"]' in turn["output"]
    assert turn["output"].endswith("make a PowerPoint")


async def test_a_turn_runs_although_its_skill_is_not_installed(socket):
    assert (await socket.turn("make a PowerPoint"))["output"] == "echo: make a PowerPoint"
