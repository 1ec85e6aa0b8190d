import asyncio
import base64
import hashlib
import textwrap

import pytest

from tests.support.scripted_agent import script

TOOL = "update('tool_call', toolCallId='t', title='work', status='completed', locations={})\n"


def doing(code, *named):
    return script(TOOL.format([{"path": path} for path in named]) + textwrap.dedent(code))


def paths(turn):
    return [artifact["relativePath"] for artifact in turn["artifacts"]]


@pytest.fixture
def project(bridge):
    (directory := bridge.work / "project").mkdir()
    return directory


async def test_artifacts_are_what_this_turn_made_or_changed(socket, project):
    for name in ("kept.txt", "edited.txt", "moved.txt"):
        (project / name).write_text("old")
    first = doing("""
        for name in ['edited.txt', 'docs/报告.md', '.env', 'a.log', 'node_modules/x.js', '.git/x']:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text('new')
        os.rename('moved.txt', 'there.txt')
        os.symlink('/etc/passwd', 'link.txt')
        os.symlink('/etc', 'linked')
        os.mkfifo('pipe')
        open(b'\\xff', 'w').close()
    """)
    turn = await socket.turn(first, workingDirectory=str(project))
    assert paths(turn) == ["docs/报告.md", "edited.txt", "there.txt"]
    edited = turn["artifacts"][1]
    assert (base64.b64decode(edited["content"]), edited["sizeBytes"]) == (b"new", 3)
    assert edited["sha256"] == hashlib.sha256(b"new").hexdigest()
    assert edited["contentType"] == "text/plain"
    assert paths(await socket.turn(doing("Path('edited.txt').write_text('newer')"))) == [
        "edited.txt"
    ]
    assert paths(await socket.turn("only talk")) == []
    assert await socket.call("session.wait", sessionId="s", turnId=turn["turnId"]) == turn


async def test_a_large_file_is_downloaded_in_ranges_by_its_owner_alone(bridge, socket, project):
    making = doing("Path('a b&.html').write_bytes(bytes(range(256)) * 1000); Path('z').touch()")
    large, empty = (await socket.turn(making, workingDirectory=str(project)))["artifacts"]
    assert "content" not in large
    url, client = large["downloadUrl"], bridge.http()
    whole = await client.get(url)
    assert whole.content == bytes(range(256)) * 1000
    assert whole.headers["content-type"] == "application/octet-stream"
    rest = await client.get(url, headers={"Range": "bytes=400-"})
    assert (rest.status_code, rest.content) == (206, whole.content[400:])
    assert (await client.get(empty["downloadUrl"])).content == b""

    admin = bridge.http(await bridge.add_user("alice", "admin"))
    assert (await admin.get(url)).status_code == 404
    assert (await bridge.http(headers={}).get(url)).status_code == 401
    assert (await client.get(url.rpartition("=")[0] + "=../received.jsonl")).status_code == 404
    (project / "a b&.html").rename(project / "real")
    (project / "a b&.html").symlink_to("real")
    assert (await client.get(url)).status_code == 410


async def test_the_list_is_bounded_and_shallow_files_come_first(start_bridge):
    socket = await (await start_bridge(limits={"artifacts": 3})).connect()
    flood = "os.mkdir('build'); [Path(f'build/{n}').touch() for n in range(50)]; Path('z').touch()"
    turn = await socket.turn(doing(flood))
    assert (len(paths(turn)), paths(turn)[-1], turn["artifactsTruncated"]) == (3, "z", True)


async def test_a_file_is_found_among_many(socket, project):
    for n in range(2000):
        (project / str(n)).touch()
    (project / "deep").mkdir()
    turn = await socket.turn(doing("Path('deep/new').touch()"), workingDirectory=str(project))
    assert paths(turn) == ["deep/new"]


async def test_turns_that_share_a_directory_keep_their_own_files(socket, project):
    def writing(own, other):
        return doing(
            f"""
            Path('.{own}').touch(); wait_for('.{other}'); wait_for('.talk')
            Path('{own}').touch(); wait_for('{other}'); time.sleep(0.2)
            """,
            own,
        )

    talking = script("Path('.talk').touch(); wait_for('a'); wait_for('b'); say('hi')")
    prompts = {"a": writing("a", "b"), "b": writing("b", "a"), "c": talking}
    turns = await asyncio.gather(
        *(socket.turn(text, name, workingDirectory=str(project)) for name, text in prompts.items())
    )
    assert [paths(turn) for turn in turns] == [["a"], ["b"], []]


async def test_the_bridges_own_files_are_never_artifacts(bridge, socket):
    turn = await socket.turn(doing("Path('mine').touch()"), workingDirectory=str(bridge.root))
    assert [path for path in paths(turn) if not path.startswith("work/")] == ["mine"]
