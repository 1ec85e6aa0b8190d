"""A session's log as a Markdown document."""

from bridge.acp.markdown import fenced
from bridge.client import UnknownEvent
from contract import events as e
from contract.approvals import ApprovalStatus


class Transcript:
    """Give it the events in order, and join what it returns."""

    def __init__(self) -> None:
        # Whose text came last: long text arrives in pieces, which must not be parted.
        self._speaking: tuple[type, str | None] | None = None
        self._tools: dict[str, e.ToolEvent] = {}

    def text(self, event: e.Event | UnknownEvent) -> str:
        if isinstance(event, e.PromptEvent | e.DeltaEvent):
            before, self._speaking = self._speaking, (type(event), event.turn_id)
            if isinstance(event, e.DeltaEvent):
                return event.delta if before == self._speaking else f"\n\n{event.delta}"
            return event.prompt if before == self._speaking else f"\n\n## User\n\n{event.prompt}"
        if block := self._block(event):
            self._speaking = None
            return f"\n\n{block}"
        return ""

    def _block(self, event: e.Event | UnknownEvent) -> str | None:
        match event:
            case e.StatusEvent(event="started"):
                self._tools.clear()
                return "## Agent"
            case e.StatusEvent(error=str(error)):
                return f"**{event.event.capitalize()} ({event.code}):** {error}"
            case e.ToolEvent():
                return self._tool(event)
            case e.PlanEvent():
                marks = [(" x"[step.status == "completed"], step.content) for step in event.entries]
                return "\n".join(f"- [{mark}] {content}" for mark, content in marks)
            case e.ApprovalEvent(approval=approval) if approval.level != "P1":
                last = approval.history[-1]
                if approval.status != ApprovalStatus.PENDING and last.event != "CONSUMED":
                    return f"**{approval.status.capitalize()} by {last.by}:** {approval.title}"
        return None

    def _tool(self, event: e.ToolEvent) -> str:
        before = self._tools.get(event.tool_call_id)
        self._tools[event.tool_call_id] = event
        parts = [] if before else [f"**{event.kind.capitalize()}:** {event.title}"]
        if event.diff and event.diff != (before and before.diff):
            parts.append(fenced(event.diff, "diff"))
        if event.output and event.status in ("completed", "failed"):
            parts.append(fenced(event.output, "text"))
        if event.status == "failed":
            parts.append(f"**Failed:** {event.title}")
        return "\n\n".join(parts)
