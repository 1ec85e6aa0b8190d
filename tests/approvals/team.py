"""People with a socket each, for tests that take several."""

from tests.support.rpc import eventually
from tests.support.scripted_agent import script

ROLES = {"ci": "runner", "mia": "member", "max": "member", "ann": "approver", "abe": "approver"}
PUSH_IS_P3 = {"rules": [{"name": "pushes", "command": "git *push*", "action": "P3"}]}


def steps(approval):
    return [(entry["event"], entry["by"]) for entry in approval["history"]]


class Person:
    """`await mia.allow(approval)` and the like. Each returns the result or raises `RpcError`."""

    def __init__(self, socket, token):
        self.socket = socket
        self.token = token

    def __getattr__(self, method):
        async def call(approval=None, **params):
            named = {"approvalId": approval["approvalId"]} if approval else {}
            return await self.socket.call(f"approval.{method}", **named, **params)

        return call

    async def allow(self, approval, **params):
        return await self.decide(approval, decision="allow", **params)

    async def deny(self, approval, **params):
        return await self.decide(approval, decision="deny", **params)

    async def gate(self, level="P2", title="Deploy", **params):
        return await self.stage(title=title, level=level, **params)

    async def titles(self, **filters):
        return [each["title"] for each in (await self.list(**filters))["approvals"]]

    async def run(self, command="touch made", session="s", **params):
        """Start a turn that asks once, and says the option that it got: o2 allows, o3 rejects."""
        turn = self.socket.begin_turn(script(f"say(ask({command!r}))"), session, **params)
        return turn, await self.socket.pending_approval(sessionId=session)

    async def updates(self, count):
        """The inbox's notifications, once there are this many."""
        await eventually(lambda: len(self.socket.notifications("approval.update")) >= count)
        return self.socket.notifications("approval.update")


class Team:
    """Has `owner` and each of `roles` as an attribute."""

    @classmethod
    async def of(cls, bridge, roles=ROLES):
        team = cls()
        team.bridge = bridge
        team.owner = Person(await bridge.connect(), bridge.token)
        for name, role in roles.items():
            await team.add(name, role)
        return team

    async def add(self, name, role):
        token = (await self.owner.socket.call("user.create", name=name, role=role))["token"]
        setattr(self, name, Person(await self.bridge.connect(token), token))

    async def update(self, name, **changes):
        await self.owner.socket.call("user.update", name=name, **changes)
