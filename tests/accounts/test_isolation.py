"""Every method, called by a second user with the first user's ids."""

import asyncio
import json

import pytest

from tests.support.rpc import RpcError
from tests.support.scripted_agent import script

SECRET = "only-alice-may-read-this"
# What a required param that names nothing of the first user's is filled with.
FILLERS = {"taskPrompt": "hi", "decision": "allow", "toUser": "mallory", "title": "t", "offset": 1}
FILLERS |= {"method": "health", "revision": 1, "task": {"taskPrompt": "hi"}, "everySeconds": 3600}
FILLERS |= {"after": 0, "status": "all", "command": "ls", "includeArtifacts": True}
# These make the second user's own session, under the same id, so they come last.
CREATING = ("session.start", "session.message")


async def possessions(bridge, alice):
    """Gives the first user one of everything, and returns the params that name those things."""
    done = await alice.turn(
        script(f"Path('{SECRET}').touch(); say('{SECRET}')"), idempotencyKey="k"
    )
    asking = script(f"""
        request("terminal/create", command="sleep", args=["600"])
        print('{SECRET}', file=sys.stderr); say(ask('{SECRET}'))
    """)
    running = await alice.turn(asking, wait=False)
    await alice.decide("allow")
    approval = await alice.pending_approval()
    [terminal] = {event["terminalId"] for event in await alice.log() if "terminalId" in event}
    schedule = await alice.call(
        "schedule.create", name=SECRET, everySeconds=3600, task={"taskPrompt": SECRET}
    )
    token = await alice.call("token.create", label=SECRET)
    return done["artifacts"][0]["downloadUrl"], {
        "sessionId": "s",
        "appThreadKey": "s",
        "turnId": running["turnId"],
        "runId": running["turnId"],
        "approvalId": approval["approvalId"],
        "terminalId": terminal,
        "scheduleId": schedule["scheduleId"],
        "tokenId": token["tokenId"],
        "idempotencyKey": "k",
        "user": "alice",
        "name": "alice",
        "allUsers": True,
    }


async def snapshot(alice):
    reads = ("session.list", "approval.list", "schedule.list", "token.list", "user.me")
    return [await alice.log(), *[await alice.call(method) for method in reads]]


def attempts(method, theirs):
    """The params with every id that the method takes, and again without the admins' ones."""
    names = {param["name"]: param["required"] for param in method["params"]}
    if method["name"] not in ("session.events", "session.subscribe"):
        names.pop("after", None)
    if method["name"] != "approval.list":
        names.pop("status", None)
    full = {name: value for name, value in (FILLERS | theirs).items() if name in names}
    assert {name for name, required in names.items() if required} <= full.keys(), method["name"]
    return [full, {k: v for k, v in full.items() if k not in ("user", "allUsers")}]


@pytest.mark.parametrize("role", ["member", "approver", "admin"])
async def test_a_second_user_finds_nothing_to_read_or_change(bridge, role):
    alice = await bridge.connect(await bridge.add_user("alice"))
    token = await bridge.add_user("mallory", role)
    mallory = await bridge.connect(token)
    download, theirs = await possessions(bridge, alice)
    before = await snapshot(alice)
    methods = (await mallory.call("rpc.discover"))["methods"]
    if role == "admin":
        # Managing people and stopping their turns is an admin's job. Reading their work is not.
        managing = ("user.", "token.", "session.cancel", "approval.cancel")
        methods = [method for method in methods if not method["name"].startswith(managing)]
    for method in sorted(methods, key=lambda method: method["name"] in CREATING):
        for params in attempts(method, theirs):
            try:
                await asyncio.wait_for(mallory.call(method["name"], **params), 20)
            except RpcError as error:
                assert error.code != "INTERNAL", method["name"]
    assert (await bridge.http(token).get(download)).status_code == 404
    assert await snapshot(alice) == before
    await alice.decide("allow")
    await alice.call("session.wait", sessionId="s")
    await mallory.call("health")
    assert SECRET not in json.dumps(mallory.messages)
