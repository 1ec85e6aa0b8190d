"""A small ACP agent that needs no model. It is run by path and imports only the standard library.

It echoes a prompt, lists the earlier ones on `recall`, and on `run: COMMAND` asks for permission
and runs the command. A word counts as a token.
"""

import contextlib
import itertools
import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]

MAX_OUTPUT_BYTES = 64 * 1024
MAX_CHUNKS = 200
HINT = "Send `run: COMMAND` to see an approval, or `recall` to list your earlier messages."
OPTIONS = [
    {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
    {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
]

_writing = threading.Lock()
_request_ids = itertools.count()
_replies: dict[int, queue.SimpleQueue[Json]] = {}


class Refusal(Exception):
    """Raised with a JSON-RPC code and message."""


def write(**message: Any) -> None:
    with _writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


class Session:
    def __init__(self, session_id: str, directory: str) -> None:
        self.id = session_id
        self.directory = directory
        self.file = Path(os.environ["DEMO_STATE_DIR"], f"{session_id}.jsonl")
        self.cancelled = False
        self.command: subprocess.Popen[bytes] | None = None

    def history(self) -> list[Json]:
        lines = self.file.read_text().split("\n")[:-1] if self.file.exists() else []
        return [json.loads(line) for line in lines]

    def update(self, name: str, **fields: Any) -> None:
        update = {"sessionUpdate": name, **fields}
        write(method="session/update", params={"sessionId": self.id, "update": update})

    def say(self, text: str, name: str = "agent_message_chunk") -> None:
        self.update(name, content={"type": "text", "text": text})

    def prompt(self, text: str) -> Json:
        answer = self.answer(text)
        words = re.split(r"(?<= )", answer, maxsplit=MAX_CHUNKS)
        for word in itertools.takewhile(lambda _: not self.cancelled, words):
            self.say(word)
        self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.file.open("a") as file:
            file.write(json.dumps({"prompt": text, "answer": answer}) + "\n")
        read, written = len(text.split()), len(answer.split())
        usage = {"inputTokens": read, "outputTokens": written, "totalTokens": read + written}
        return {"stopReason": "cancelled" if self.cancelled else "end_turn", "usage": usage}

    def answer(self, text: str) -> str:
        if text.startswith("run:") and (command := text.removeprefix("run:").strip()):
            return self.run(command)
        earlier = [turn["prompt"] for turn in self.history()]
        if text.strip() == "recall":
            listed = (f"{number}. {prompt}" for number, prompt in enumerate(earlier, 1))
            return "\n".join(listed) or "You have said nothing yet."
        return f"You said: {text}\n\nThat was message {len(earlier) + 1}. {HINT}"

    def run(self, command: str) -> str:
        call_id = f"call-{os.urandom(4).hex()}"
        call: Json = {"toolCallId": call_id, "title": command, "kind": "execute"}
        call["rawInput"] = {"command": command}
        self.update("tool_call", status="pending", **call)
        if not self.ask(call) or self.cancelled:
            self.update("tool_call_update", toolCallId=call_id, status="failed")
            return "The command was not allowed, so I did not run it."
        self.update("tool_call_update", toolCallId=call_id, status="in_progress")
        code, output = self.execute(command)
        status = "failed" if code else "completed"
        self.update("tool_call_update", toolCallId=call_id, status=status, rawOutput=output)
        return f"The command exited with code {code}.\n{output}".rstrip()

    def ask(self, call: Json) -> bool:
        request_id = next(_request_ids)
        replies = _replies[request_id] = queue.SimpleQueue()
        params = {"sessionId": self.id, "toolCall": call, "options": OPTIONS}
        write(id=request_id, method="session/request_permission", params=params)
        return bool(replies.get().get("result", {}).get("outcome", {}).get("optionId") == "allow")

    def execute(self, command: str) -> tuple[int, str]:
        with subprocess.Popen(
            command,
            shell=True,
            cwd=self.directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
        ) as process:
            self.command = process
            if self.cancelled:
                self.cancel()
            assert process.stdout
            output = process.stdout.read(MAX_OUTPUT_BYTES)
            while process.stdout.read(MAX_OUTPUT_BYTES):
                pass
        self.command = None
        return process.returncode, output.decode(errors="replace")

    def cancel(self) -> None:
        self.cancelled = True
        if process := self.command:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)


_sessions: dict[str, Session] = {}


def initialize(params: Json) -> Json:
    return {
        "protocolVersion": 1,
        "agentCapabilities": {"loadSession": True},
        "agentInfo": {"name": "demo", "version": "1"},
    }


def new_session(params: Json) -> Json:
    session = Session(os.urandom(12).hex(), params["cwd"])
    _sessions[session.id] = session
    return {"sessionId": session.id}


def load_session(params: Json) -> Json:
    session = Session(params["sessionId"], params["cwd"])
    if not session.id.isalnum() or not session.file.exists():
        raise Refusal(-32002, "No such session")
    for turn in session.history():
        session.say(turn["prompt"], "user_message_chunk")
        session.say(turn["answer"])
    _sessions[session.id] = session
    return {}


def prompt(params: Json) -> Json:
    text = "".join(block.get("text", "") for block in params["prompt"])
    return _sessions[params["sessionId"]].prompt(text)


METHODS: dict[str, Callable[[Json], Json]] = {
    "initialize": initialize,
    "session/new": new_session,
    "session/load": load_session,
    "session/prompt": prompt,
}


def serve(request: Json) -> None:
    try:
        if request["method"] not in METHODS:
            raise Refusal(-32601, "Method not found")
        write(id=request["id"], result=METHODS[request["method"]](request["params"]))
    except Refusal as refusal:
        write(id=request["id"], error={"code": refusal.args[0], "message": refusal.args[1]})
    except (OSError, LookupError, ValueError) as error:
        write(id=request["id"], error={"code": -32603, "message": str(error)})


def main() -> None:
    for line in sys.stdin.buffer:
        message = json.loads(line)
        session = _sessions.get(message.get("params", {}).get("sessionId"))
        if "method" not in message:
            _replies.pop(message["id"]).put(message)
        elif "id" in message:
            if session:
                session.cancelled = False
            threading.Thread(target=serve, args=[message], daemon=True).start()
        elif session and message["method"] == "session/cancel":
            session.cancel()
    for session in _sessions.values():
        session.cancel()
    # An orderly exit would wait for the lock of a thread that is writing.
    os._exit(0)


if __name__ == "__main__":
    main()
