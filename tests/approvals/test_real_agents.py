"""A team's flow against each real agent, with only the model scripted."""

import pytest

from tests.agents.conftest import agent, model_url  # noqa: F401 (fixtures)
from tests.approvals.team import PUSH_IS_P3, Team, steps
from tests.support import agents
from tests.support.rpc import RpcError

pytestmark = pytest.mark.real


async def test_a_runners_command_is_transferred_allowed_by_its_target_and_run_once(
    agent,  # noqa: F811
    model_url,  # noqa: F811
    spawn_bridge,
    tmp_path,
):
    shop = tmp_path / "shop"
    shop.mkdir()
    (tmp_path / "data").mkdir(mode=0o700)
    (tmp_path / "data" / "agents").symlink_to(agents.installed_agents())
    # The bridge probes an agent in the owner's home, and runs it in the runner's.
    agents.configure(agent, tmp_path / "home", model_url)
    env = agents.configure(agent, tmp_path / "data" / "homes" / "ci", model_url)
    bridge = await spawn_bridge(
        providers={agent: {"env": env}, "scripted": None},
        workspaces={"shop": {"path": shop, "users": ["ci"]}},
        approvals={"rules": [*PUSH_IS_P3["rules"], {"command": "touch *", "action": "allow"}]},
    )
    await bridge.probed()
    team = await Team.of(bridge)

    def escalate(command):
        params = {"provider": agent, "workingDirectory": str(shop)}
        return team.ci.socket.begin_turn(f"[[escalate {command}]]", **params)

    turn = escalate("touch ran && echo once >> ran")
    asked = await team.ann.socket.pending_approval()
    await team.ann.transfer(asked, toUser="abe")
    await team.abe.transfer(asked, toUser="mia")
    with pytest.raises(RpcError, match="FORBIDDEN"):
        await team.abe.allow(asked)
    assert not (shop / "ran").exists()
    allowed = await team.mia.allow(asked)
    assert await team.mia.allow(asked) == allowed
    assert steps(allowed)[-2:] == [("TRANSFERRED", "abe"), ("ALLOWED", "mia")]
    assert (await turn)["status"] == "completed"
    assert (shop / "ran").read_text() == "once\n"

    assert (await escalate("touch by-rule"))["status"] == "completed"
    assert (shop / "by-rule").exists()

    turn = escalate("touch never && git push")
    assert (await team.ann.socket.decide("deny"))["rule"] == "pushes"
    assert (await turn)["approvalsDenied"] == 1
    assert not (shop / "never").exists()
