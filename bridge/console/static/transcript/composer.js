// Under the transcript: what the session waits on, the queue, and the box to write in.

import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { stored } from "../lib/preferences.js";
import { turnSender } from "../net/turns.js";
import { action, form } from "../widgets/actions.js";
import { submitOnEnter } from "../widgets/fields.js";

const QUEUED_CHARACTERS = 200;
const WAITING_ON = {
  slot: "Waiting for a free agent",
  startup: "Starting the agent",
  agent: "Working",
  tool: "Running a tool",
  approval: "Waiting for approval",
};

export function composer({ app, call }, sessionId, onSent) {
  const send = turnSender(app.bridge, "session.message");
  const draft = stored(`draft:${app.bridge.me.name}:${sessionId}`, sessionStorage);
  const box = h("textarea", {
    name: "taskPrompt",
    value: draft.get(),
    rows: 1,
    "aria-label": "Message",
    "data-key": "/",
    onkeydown: submitOnEnter,
    oninput: () => draft.set(box.value),
  });
  let running = null;
  let queued = "";

  async function submit({ taskPrompt }) {
    if (!taskPrompt.trim()) return;
    await send({ sessionId, taskPrompt });
    // Whatever was typed meanwhile stays.
    if (box.value.startsWith(taskPrompt)) box.value = box.value.slice(taskPrompt.length);
    draft.set(box.value);
    onSent();
  }

  const activity = h("p.activity", { role: "status" });
  const queue = h("ul.queue", { "aria-label": "Queued messages" });
  const stop = action("Stop", () => call("session.cancel", { turnId: running }), {
    symbol: "stop",
    hidden: true,
  });
  const go = h("button.button.primary", "Send");
  const element = form(
    "form.composer",
    submit,
    activity,
    queue,
    h("div.composer-box", box, stop, go),
  );

  function showSession({ turnId, waitingOn, status }) {
    running = turnId;
    stop.hidden = !turnId;
    go.textContent = turnId ? "Queue" : "Send";
    box.placeholder = turnId
      ? "Queue a message"
      : status === "closed"
        ? "Write to reopen this session"
        : "Write a message";
    const words = WAITING_ON[waitingOn] ?? "";
    if (activity.textContent !== words)
      fill(
        activity,
        words && [waitingOn === "approval" ? icon("approvals") : h("span.spinner"), words],
      );
  }

  function showQueue(waiting) {
    const ids = [...waiting.keys()].join();
    if (ids === queued) return;
    queued = ids;
    const entry = ({ turnId, text }) =>
      h(
        "li",
        h("span.badge.plain", "Queued"),
        h("span.clip.grow", text.slice(0, QUEUED_CHARACTERS)),
        action("Remove", () => call("session.cancel", { turnId }), { style: ".quiet.small" }),
      );
    fill(queue, [...waiting.values()].map(entry));
  }

  return { element, showSession, showQueue };
}
