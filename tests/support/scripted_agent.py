"""An ACP agent on stdio that does whatever a test tells it to, misbehaviour included.

A prompt made by `script(code)` is run as Python, with this module's names in scope. Any other
prompt is echoed. `--setup CODE` runs first, and may replace entries of `HANDLERS`. With
`--record FILE`, every message that the agent receives is appended to FILE as a JSON line.
"""

import argparse
import itertools
import json
import os
import queue
import sys
import textwrap
import threading
import time
from pathlib import Path

MARKER = "#script\n"
OPTIONS = [
    {"optionId": "o1", "name": "Always", "kind": "allow_always"},
    {"optionId": "o2", "name": "Once", "kind": "allow_once"},
    {"optionId": "o3", "name": "No", "kind": "reject_once"},
]
MODES = {
    "currentModeId": "default",
    "availableModes": [{"id": "default", "name": "Default"}, {"id": "plan", "name": "Plan"}],
}
MODELS = {
    "currentModelId": "one",
    "availableModels": [{"modelId": "one", "name": "One"}, {"modelId": "two", "name": "Two"}],
}

cancelled = threading.Event()
state = {"session": f"agent-{os.getpid()}", "request": None, "prompt": "", "model": "one"}
_output = threading.Lock()
_replies = {}
_ids = itertools.count()


class RpcError(Exception):
    """Raise with (code, message) to answer the current request with an error."""


class Replied(Exception):
    """Raise when the script has written the reply itself."""


def script(code):
    """The prompt that makes the agent run `code`."""
    return MARKER + textwrap.dedent(code)


def raw(data):
    with _output:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def line(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


def update_line(kind, /, **fields):
    params = {"sessionId": state["session"], "update": {"sessionUpdate": kind, **fields}}
    return line(method="session/update", params=params)


def chunk_line(text, kind="agent_message_chunk"):
    return update_line(kind, content={"type": "text", "text": text})


def reply_line(stop="end_turn"):
    return line(id=state["request"], result={"stopReason": stop})


def update(kind, /, **fields):
    raw(update_line(kind, **fields))


def say(text):
    raw(chunk_line(text))


def request(method, **params):
    """Send a request to the client, and return its whole reply."""
    request_id = next(_ids)
    _replies[request_id] = queue.Queue()
    raw(line(id=request_id, method=method, params={"sessionId": state["session"], **params}))
    return _replies[request_id].get()


def ask(command="touch made", options=OPTIONS, **tool):
    """Ask for permission. Returns the chosen option's id, or "cancelled"."""
    call = {"toolCallId": "t1", "title": command, "kind": "execute"}
    call |= {"rawInput": {"command": command}} | tool
    outcome = request("session/request_permission", toolCall=call, options=options)
    return outcome["result"]["outcome"].get("optionId", "cancelled")


def wait_for(path):
    """Block until a test creates `path`, or cancels the turn."""
    while not Path(path).exists() and not cancelled.wait(0.01):
        pass


def prompt(params):
    text = state["prompt"] = "".join(block.get("text", "") for block in params["prompt"])
    if MARKER not in text:
        say(f"echo: {text}")
        return {"stopReason": "end_turn"}
    # A script sets `stop` or `usage` to change the reply.
    scope = globals() | {"params": params, "time": time}
    exec(text.rpartition(MARKER)[2], scope)
    stop = scope.get("stop", "cancelled" if cancelled.is_set() else "end_turn")
    return {"stopReason": stop, "usage": scope.get("usage")}


def load(params):
    state["session"] = params["sessionId"]
    raw(chunk_line("replayed question", "user_message_chunk") + chunk_line("replayed answer"))
    return {"modes": MODES, "models": MODELS}


HANDLERS = {
    "initialize": lambda _: {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}},
    "session/new": lambda _: {"sessionId": state["session"], "modes": MODES, "models": MODELS},
    "session/load": load,
    "session/set_mode": lambda _: {},
    "session/set_model": lambda params: state.update(model=params["modelId"]) or {},
    "session/prompt": prompt,
}


def answer(message):
    try:
        if message["method"] not in HANDLERS:
            raise RpcError(-32601, "Method not found")
        raw(line(id=message["id"], result=HANDLERS[message["method"]](message.get("params"))))
    except RpcError as error:
        raw(line(id=message["id"], error={"code": error.args[0], "message": error.args[1]}))
    except Replied:
        pass


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--setup", default="")
    parser.add_argument("--record", type=Path)
    arguments = parser.parse_args()
    exec(textwrap.dedent(arguments.setup), globals())
    for received in sys.stdin.buffer:
        if arguments.record:
            with arguments.record.open("ab") as record:
                record.write(received)
        message = json.loads(received)
        if "method" not in message:
            _replies[message["id"]].put(message)
        elif message["method"] == "session/cancel":
            cancelled.set()
        elif "id" in message:
            if message["method"] == "session/prompt":
                cancelled.clear()
            state["request"] = message["id"]
            threading.Thread(target=answer, args=[message], daemon=True).start()
    os._exit(0)


if __name__ == "__main__":
    main()
