import json

from hypothesis import given
from hypothesis import strategies as st

from compat.process.environment import Secrets
from tests.compat.conftest import message
from tests.support.harness import scripted
from tests.support.rpc import eventually
from tests.support.scripted_agent import script


async def test_an_agent_gets_only_what_is_listed_and_never_the_bridges_secrets(converse, heard):
    names = ["BRIDGE_AUTH_TOKEN", "ACP_LISTEN_ADDR", "UNLISTED", "PASSED", "LC_TIME"]
    own = scripted(pass_env=["PASSED", "BRIDGE_AUTH_TOKEN", "ACP_*"], env={"SET": "1"})
    conversation = await converse(own=own, environ=dict.fromkeys(names, "C"))
    await conversation.send(message(script("say(json.dumps(list(os.environ)))")))
    assert set(json.loads(heard.texts[0])) & {*names, "SET"} == {"PASSED", "LC_TIME", "SET"}


async def test_secrets_are_masked_in_logs_and_errors(converse, heard):
    own = scripted(env={"MODEL_API_KEY": "sk-0123456789"}, pass_env=["PLAIN"])
    conversation = await converse(own=own, environ={"PLAIN": "passed-value"})
    code = """
    both = f"{os.environ['MODEL_API_KEY']} {os.environ['PLAIN']}"
    os.write(2, f"err {both}\\n".encode())
    raw(f"out {both}\\n".encode())
    raise RpcError(-32603, both)
    """
    assert (await conversation.send(message(script(code)))).error == "*** ***"
    await eventually(lambda: heard.logged.count("\n") == 2)
    assert sorted(heard.logged.splitlines()) == ["err *** ***", "out *** ***"]


@given(st.text("sk- x"), st.text("sk- x"), st.integers(1, 20))
def test_a_secret_is_masked_wherever_reads_end(before, after, size):
    secrets = Secrets({"HTTPS_PROXY": "http://me:sk-sk-12345@proxy"})
    stream, shown, held = f"{before}sk-sk-12345{after}", "", ""
    for start in range(0, len(stream), size):
        text, held = secrets.mask_stream(held + stream[start : start + size])
        shown += text
    assert shown + held == f"{before}***{after}"
