"""The `bridge` protocol, against a second bridge, over WebSocket and over HTTP."""

import asyncio
from dataclasses import dataclass

import pytest

from compat.provider import Message, SessionSpec
from tests.remote.servers import FAR_TOKEN, NO_DEMO, Cable, attachment
from tests.remote.test_settings import build
from tests.support.harness import Bridge
from tests.support.rpc import Socket, eventually, statuses, text_of
from tests.support.scripted_agent import script

UNTIL_CANCELLED = script("say('working'); cancelled.wait()")


@dataclass
class Pair:
    near: Bridge
    far: Bridge
    cable: Cable
    socket: Socket
    far_socket: Socket

    def begin(self, prompt, session="s", **params):
        return self.socket.begin_turn(prompt, session, provider="far", **params)

    async def far_sessions(self):
        return [s["sessionId"] for s in (await self.far_socket.call("session.list"))["sessions"]]

    async def far_turn(self):
        """The latest turn there, once it has ended."""
        return await self.far_socket.call("session.wait", sessionId=(await self.far_sessions())[0])

    def prompts(self):
        return len(self.far.received("session/prompt"))

    async def gated(self, code="say('b')"):
        """Start a turn that says "a" and waits. Returns it, and what lets it go on."""
        gate = self.far.work / "gate"
        turn = self.begin(script(f"say('a'); wait_for({str(gate)!r}); {code}"))
        await self.socket.event(type="delta")
        return turn, gate.touch


# For what depends on the transport.
both_ways = pytest.mark.parametrize("scheme", ["ws", "http"])


@pytest.fixture
def scheme():
    return "ws"


@pytest.fixture
def start_far(start_bridge, tmp_path):
    def start(**config):
        config |= {"providers": NO_DEMO, "environ": {"BRIDGE_AUTH_TOKEN": FAR_TOKEN}}
        return start_bridge(tmp_path / "far", **config)

    return start


@pytest.fixture
def start(bridges, start_far, start_near, scheme):
    async def start(far_config=None, provider="scripted", **settings):
        far = await start_far(**far_config or {})
        far.token = FAR_TOKEN
        await far.probed()
        cable = await bridges.enter_async_context(Cable(far.url))
        url = f"{scheme}://{cable.address}"
        near, socket = await start_near(url, protocol="bridge", provider=provider, **settings)
        return Pair(near, far, cable, socket, await far.connect())

    return start


@pytest.fixture
async def pair(start):
    return await start()


@both_ways
async def test_a_turn_streams_with_its_tools_and_usage_under_our_ids(pair):
    turn, go_on = await pair.gated(
        "update('tool_call', toolCallId='t', title='Look', kind='read', status='completed');"
        "update('agent_thought_chunk', content={'type': 'text', 'text': 'hm'});"
        "say(' b\\n'); usage = {'inputTokens': 3, 'outputTokens': 4}"
    )
    go_on()
    turn = await turn
    assert (turn["status"], turn["output"], turn["resolvedModel"]) == ("completed", "a b\n", "one")
    assert turn["usage"]["totalTokens"] == 7
    events = pair.socket.events
    assert [e["type"] for e in events] == [
        *("prompt", "status", "delta", "tool", "thought", "delta", "usage", "status")
    ]
    assert {(e["sessionId"], e["turnId"]) for e in events} == {("s", turn["turnId"])}


@both_ways
async def test_turns_reuse_one_connection_and_send_only_the_providers_token(pair):
    for session in ("s", "s", "other"):
        assert (await pair.begin("hi", session))["output"] == "echo: hi"
    assert pair.cable.connections == 1
    assert FAR_TOKEN.encode() in pair.cable.sent
    assert b"test-token" not in pair.cable.sent
    assert len(await pair.far_sessions()) == 2


async def test_two_users_with_one_session_id_stay_apart(start):
    pair = await start(users=["alice"])
    alice = await pair.near.connect(await pair.near.add_user("alice"))
    hers, his = await asyncio.gather(alice.turn("hers", provider="far"), pair.begin("his"))
    assert (hers["output"], his["output"]) == ("echo: hers", "echo: his")
    assert (text_of(alice.events), text_of(pair.socket.events)) == ("echo: hers", "echo: his")
    assert len(await pair.far_sessions()) == 2


async def test_more_turns_than_a_socket_may_carry_all_run(start):
    pair = await start({"limits": {"calls_in_flight": 4}})
    gate = pair.far.work / "gate"
    turns = [pair.begin(script(f"wait_for({str(gate)!r}); say('{n}')"), f"s{n}") for n in range(6)]
    await eventually(lambda: pair.prompts() == 6)
    gate.touch()
    assert [(await turn)["output"] for turn in turns] == list("012345")


@pytest.mark.parametrize(("decision", "option"), [("allow", "o2"), ("deny", "o3")])
@both_ways
async def test_an_approval_is_decided_here(pair, decision, option):
    turn = pair.begin(script("say(ask('rm -r x'))"))
    assert (await pair.socket.decide(decision))["command"] == "rm -r x"
    assert (await turn)["output"] == option


@pytest.mark.parametrize(("permission", "option"), [("full", "o2"), ("read-only", "o3")])
async def test_our_policy_decides_whatever_the_default_is_there(
    start, tmp_path, permission, option
):
    shop = {"path": tmp_path / "shop", "permission": "full"}
    shop["path"].mkdir()
    pair = await start({"workspaces": {"shop": shop}}, directory=str(shop["path"]))
    turn = await pair.begin(script("say(ask())"), permission=permission)
    assert turn["output"] == option
    assert len((await pair.socket.call("approval.list", status="all"))["approvals"]) == 1
    assert (await pair.far_turn())["workingDirectory"] == str(shop["path"])


async def test_a_question_gets_its_answer(pair):
    options = [{"optionId": name, "name": name, "kind": "allow_once"} for name in "ab"]
    turn = pair.begin(script(f"say(ask(options={options}))"))
    await pair.socket.decide("allow", answer="b")
    assert (await turn)["output"] == "b"


async def test_an_approval_settled_there_is_withdrawn_here(pair):
    turn = pair.begin(script("say(ask())"))
    ours = await pair.socket.pending_approval()
    await pair.far_socket.decide("deny")
    assert (await turn)["output"] == "o3"
    settled = await pair.socket.call("approval.wait", approvalId=ours["approvalId"])
    assert settled["status"] == "cancelled"


async def test_an_approval_expires_here_before_it_does_there(start, clock):
    pair = await start({"approvals": {"timeout": 100}})
    turn = pair.begin(script("ask('touch x')"))
    await pair.socket.pending_approval()
    clock.advance(98)
    assert (await turn)["output"] == "Not done (approval expired): touch x"


@both_ways
async def test_what_was_cut_to_fit_a_frame_is_relayed_whole_and_in_order(start):
    pair = await start({"limits": {"frame_bytes": 65536}})
    code = """
        update('tool_call', toolCallId='t', title='T', status='completed', rawOutput='o' * 50000)
        say('then ')
        say(ask('x' * 50000 + '; rm -r /'))
    """
    turn = pair.begin(script(code))
    assert (await pair.socket.decide("deny"))["command"].endswith("x; rm -r /")
    assert (await turn)["output"] == "then o3"
    assert pair.socket.events[2]["output"] == "o" * 50000


@pytest.mark.parametrize("prompt", [UNTIL_CANCELLED, script("say('working'); ask()")])
@both_ways
async def test_cancel_stops_the_turn_there(pair, prompt):
    turn = pair.begin(prompt)
    await pair.socket.event(type="delta")
    await pair.socket.call("session.cancel", sessionId="s")
    assert ((await turn)["status"], (await pair.far_turn())["status"]) == ("cancelled",) * 2
    assert (await pair.begin("next"))["output"] == "echo: next"


async def test_a_timeout_stops_the_turn_there(pair, clock):
    turn = pair.begin(UNTIL_CANCELLED, timeoutSeconds=10)
    await pair.socket.event(type="delta")
    clock.advance(10)
    assert ((await turn)["code"], (await pair.far_turn())["status"]) == ("TIMEOUT", "cancelled")


@pytest.mark.parametrize(
    ("code", "params", "failure"),
    [
        ("say('no'); stop = 'refusal'", {}, "MODEL_REFUSED"),
        ("os._exit(3)", {}, "AGENT_EXITED"),
        ("pass", {"model": "three"}, "MODEL_UNAVAILABLE"),
    ],
)
async def test_a_failure_there_is_the_same_failure_here(pair, code, params, failure):
    turn = await pair.begin(script(code), **params)
    assert (turn["status"], turn["code"]) == ("failed", failure)
    assert turn["error"] == (await pair.far_turn())["error"]


@both_ways
async def test_what_happens_during_an_outage_is_heard_once_afterwards(pair):
    turn, go_on = await pair.gated()
    pair.cable.unplug()
    go_on()
    await pair.far_turn()
    pair.cable.received, pair.cable.unplugged = b"", False
    assert ((await turn)["output"], text_of(pair.socket.events), pair.prompts()) == ("ab", "ab", 1)
    assert b'"delta":"a"' not in pair.cable.received


@pytest.mark.parametrize("moment", [b'"prompt"', b'"pending"', b'"allowed"', b'"stopReason"'])
@both_ways
async def test_a_cut_at_any_moment_loses_nothing_and_repeats_nothing(pair, moment):
    pair.cable.cut_at = moment
    turn = await pair.begin(script("say('a'); say(ask())"), permission="full")
    assert (turn["output"], text_of(pair.socket.events), pair.prompts()) == ("ao2", "ao2", 1)
    assert len((await pair.socket.call("approval.list", status="all"))["approvals"]) == 1
    assert pair.cable.cut_at is None


async def test_a_decision_made_during_an_outage_arrives(pair):
    turn = pair.begin(script("say(ask())"))
    await pair.socket.pending_approval()
    pair.cable.unplug()
    await pair.socket.decide("allow")
    pair.cable.unplugged = False
    assert (await turn)["output"] == "o2"


@both_ways
async def test_a_silent_link_is_replaced_and_a_quiet_turn_is_not_cut_off(start):
    runtime = {"heartbeat": 0.1}
    pair = await start({"runtime": runtime}, runtime=runtime)
    turn, go_on = await pair.gated("time.sleep(0.6); say('b')")
    pair.cable.go_silent()
    go_on()
    assert ((await turn)["output"], pair.prompts()) == ("ab", 1)


async def test_a_long_outage_fails_the_turn_which_is_cancelled_there_later(start):
    pair = await start(runtime={"start_timeout": 1})
    turn, _ = await pair.gated()
    pair.cable.unplug()
    assert ((await turn)["status"], (await turn)["code"]) == ("failed", "AGENT_EXITED")

    async def status_is(status):
        return (await pair.near.probed())["far"]["status"] == status

    await eventually(lambda: status_is("broken"))
    pair.cable.unplugged = False
    assert (await pair.far_turn())["status"] == "cancelled"
    await eventually(lambda: status_is("ok"))


@both_ways
async def test_a_restart_there_interrupts_the_turn_and_never_runs_it_again(pair):
    turn, _ = await pair.gated("pass")
    await pair.far.restart()
    turn = await turn
    assert (turn["status"], turn["output"], pair.prompts()) == ("interrupted", "a", 1)


async def test_after_a_restart_here_the_session_there_goes_on(pair):
    await pair.begin("one")
    await pair.near.restart()
    socket = await pair.near.connect()
    assert (await socket.turn("two", provider="far"))["output"] == "echo: two"
    assert len(await pair.far_sessions()) == 1


@pytest.mark.parametrize("closed", [True, False])
async def test_a_session_that_is_gone_there_is_rebuilt_from_our_log(pair, closed):
    await pair.begin("remember plums")
    if closed:
        await pair.socket.call("session.close", sessionId="s")
    await pair.far_socket.call("session.delete", sessionId=(await pair.far_sessions())[0])
    if not closed:
        assert (await pair.begin("two"))["code"] == "CONTEXT_LOST"
    assert "remember plums" in (await pair.begin("three"))["output"]
    assert "context_rebuilt" in statuses(pair.socket.events)


async def test_closing_the_session_frees_the_agent_there(pair):
    await pair.begin("hi")
    await pair.socket.call("session.close", sessionId="s")
    assert await pair.far_socket.session_with((await pair.far_sessions())[0], status="closed")


async def test_the_session_leaves_plan_mode_when_the_agent_there_does(pair):
    code = "update('current_mode_update', currentModeId='default'); say('go')"
    await pair.begin(script(code), agentMode="plan")
    assert pair.far.received("session/set_mode")[0]["params"]["modeId"] == "plan"
    assert (await pair.socket.call("session.get", sessionId="s"))["agentMode"] == "default"


async def test_an_attachment_reaches_the_agent_there(pair):
    files = [attachment("a.bin", b"\0\xff", "application/octet-stream")]
    turn = await pair.begin("look", inlineAttachments=files)
    [saved] = pair.far.data_dir.rglob("*a.bin")
    assert saved.read_bytes() == b"\0\xff"
    assert str(saved) in turn["output"]


async def test_a_request_that_is_too_large_there_fails_and_disturbs_no_other(start):
    pair = await start({"limits": {"request_bytes": 4096}})
    turn, go_on = await pair.gated()
    assert (await pair.begin("x" * 100_000, "large"))["code"] == "LIMIT_EXCEEDED"
    go_on()
    assert ((await turn)["output"], pair.cable.connections) == ("ab", 1)


async def test_the_probe_reports_on_the_provider_that_is_asked_for(start):
    assert (await start(provider="codex")).near.health["reason"].endswith("no provider codex.")


@both_ways
async def test_nothing_is_read_while_the_store_is_behind(
    start_far, scheme, tmp_path, slow_listener
):
    url = (await start_far()).url.replace("http", scheme)
    own = {"url": url, "protocol": "bridge", "provider": "scripted", "token_env": "T"}
    provider = build({"T": FAR_TOKEN}, far=own)["far"]
    conversation = await provider.start(SessionSpec("u", tmp_path, scratch=True), slow_listener)
    turn = asyncio.create_task(conversation.send(Message("t", slow_listener.prompt)))
    await slow_listener.check_held_back(turn)
    await conversation.close()
