// Starting a session.

import { go, h } from "../lib/dom.js";
import { stored } from "../lib/preferences.js";
import { turnSender } from "../net/turns.js";
import { complain, form } from "../widgets/actions.js";
import { checkbox, field, submitOnEnter } from "../widgets/fields.js";
import { live } from "../widgets/live.js";
import { backLink, page } from "../widgets/page.js";
import { taskFields, taskOf } from "../widgets/task-fields.js";

export function newSessionView(app) {
  const { bridge } = app;
  const send = turnSender(bridge, "session.start");
  // The permission is not remembered: a loose one should be chosen each time.
  const lastChoice = stored(`task:${bridge.me.name}`);

  async function submit(values) {
    if (!("provider" in values)) throw new Error("The list of agents has not loaded yet.");
    const task = taskOf(values);
    const { sessionId } = await send({ ...task, isolation: values.isolation });
    const { provider, model, workingDirectory, permission } = task;
    lastChoice.set({ provider, model, workingDirectory });
    // A turn's permission ends with it. The session has begun whether or not this succeeds.
    if (permission)
      await bridge.call("session.configure", { sessionId, permission }).catch(complain);
    go("sessions", sessionId);
  }

  const fields = (capabilities) => taskFields(bridge.me, capabilities, lastChoice.get() ?? {});
  const prompt = h("textarea", {
    name: "taskPrompt",
    rows: 5,
    required: true,
    placeholder: "What should the agent do?",
    "data-autofocus": true,
    onkeydown: submitOnEnter,
  });
  return page(
    { title: "New session", back: backLink("#/sessions", "sessions") },
    form(
      "form.card.stack",
      submit,
      field("Task", prompt),
      live(app, () => bridge.call("acp.capabilities"), fields, { once: true }).element,
      checkbox("Work in a git worktree of its own", { name: "isolation", value: "worktree" }),
      h("div.buttons.end", h("button.button.primary", "Start session")),
    ),
  );
}
