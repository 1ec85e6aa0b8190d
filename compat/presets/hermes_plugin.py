"""A plugin that is copied to where Hermes loads it. It runs in Hermes's Python, not the bridge's.

It asks before every tool that is not known to be harmless, and mends how a turn ends.
"""

import json
import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

Json = dict[str, Any]

# How the bridge recognises the plugin's notification, its requests, and a failed turn's text.
READY = "_acp_bridge/ready"
REQUEST = "acp-bridge"
FAILED = "\x1eacp-bridge failed:"

HARMLESS = {
    *("read_file", "search_files", "session_search", "skills_list", "skill_view"),
    *("todo", "memory", "web_search", "delegate_task"),
}
HARMLESS_PROCESS_ACTIONS = ("list", "poll", "log", "wait")
EDITS = ("write_file", "patch")
UNANSWERED = {
    "role": "assistant",
    "content": "(That request was cancelled or failed. I dropped it.)",
}


class Guard:
    def __init__(self) -> None:
        # Subagents get a callback that answers by itself, so the turn's own is kept here.
        self.ask: Callable[[str, str], str] | None = None

    def before_tool(self, tool_name: str, args: Json, **_: Any) -> Json | None:
        try:
            if self._allows(tool_name, args):
                return None
        except Exception as error:  # Hermes would go ahead after an exception.
            return {"action": "block", "message": f"BLOCKED: could not ask the user: {error}"}
        return {"action": "block", "message": "BLOCKED: the user did not allow this. Do not retry."}

    def _allows(self, tool: str, args: Json) -> bool:
        if tool in HARMLESS or (
            tool == "process" and args.get("action") in HARMLESS_PROCESS_ACTIONS
        ):
            return True
        if (
            tool in EDITS
            and import_module("acp_adapter.edit_approval").get_edit_approval_requester()
        ):
            return True  # Hermes asks next, with a diff.
        if (
            not self.ask
            or self.ask(json.dumps({"tool": tool, "arguments": args}), REQUEST) != "once"
        ):
            return False
        # Otherwise Hermes would put a command that it finds dangerous to a model, or ask again.
        approval = import_module("tools.approval")
        approval.enable_session_yolo(approval.get_current_session_key())
        return True

    def around_turn(self, run: Callable[..., Json]) -> Callable[..., Json]:
        def run_turn(agent: Any, prompt: Any, system: Any, history: Any, *a: Any, **k: Any) -> Json:
            callback = import_module("tools.terminal_tool")._get_approval_callback()
            if getattr(callback, "__module__", "") != "acp_adapter.permissions":
                return run(agent, prompt, system, history, *a, **k)
            self.ask = callback
            history = _answered(history)
            try:
                result = run(agent, prompt, system, history, *a, **k)
            except Exception as error:
                result = {"error": str(error) or "Hermes failed", "messages": history}
            if (messages := _answered(result.get("messages"))) is not result.get("messages"):
                result["messages"] = messages
                agent._persist_session(messages, history)
            # With None here, the session never answers again.
            result["final_response"] = result.get("final_response") or ""
            if (result.get("failed") or result.get("error")) and not result.get("interrupted"):
                cause = result["final_response"] or result.get("error")
                result |= {"final_response": f"{FAILED}{cause}", "response_transformed": True}
            return result

        return run_turn


def _answered(messages: Any) -> Any:
    """Hermes would join a prompt that has no answer to the next one, so give it an answer."""
    return (
        [*messages, dict(UNANSWERED)] if messages and messages[-1]["role"] == "user" else messages
    )


def register(context: Any) -> None:
    # Any Hermes that a command starts is not to load plugins from the repository.
    os.environ.pop("HERMES_ENABLE_PROJECT_PLUGINS", None)
    guard = Guard()
    loop: Any = import_module("agent.conversation_loop")
    loop.run_conversation = guard.around_turn(loop.run_conversation)
    context.register_hook("pre_tool_call", guard.before_tool)
    os.write(1, json.dumps({"jsonrpc": "2.0", "method": READY}).encode() + b"\n")
