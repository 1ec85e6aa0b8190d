// Beside the transcript: the session's settings, usage and plan, and what can be done to it.

import { fill, go, h, save } from "../lib/dom.js";
import { compact, exact } from "../lib/format.js";
import { dateTime } from "../lib/time.js";
import { action, complain, toast } from "../widgets/actions.js";
import { ask, dialog } from "../widgets/dialog.js";
import { diffView } from "../widgets/diff.js";
import { checkbox, field, select } from "../widgets/fields.js";
import { facts, section } from "../widgets/page.js";
import { permissionsUpTo } from "../widgets/task-fields.js";
import { planList } from "./items.js";

async function showChanges({ call }, { sessionId }) {
  const { patch } = await call("session.diff");
  const download = action("Download the patch", () => save(`${sessionId}.patch`, patch), {
    symbol: "download",
  });
  dialog(
    "Changes",
    patch
      ? h("div.stack", h("div.buttons", download), diffView(patch))
      : h("p.muted", "Nothing has changed."),
    ".wide",
  );
}

async function showLog({ call }) {
  const { stderr } = await call("session.logs");
  dialog(
    "Agent log",
    stderr ? h("pre.output", stderr) : h("p.muted", "The agent has logged nothing."),
    ".wide",
  );
}

function askToDelete({ call }, { branch }) {
  const submit = async ({ discard }) => {
    await call("session.delete", { discardChanges: Boolean(discard) });
    go("sessions");
  };
  ask(
    { title: "Delete this session?", verb: "Delete", danger: true, submit },
    h("p.muted", "Its transcript is erased for good, and so is its scratch directory or worktree."),
    branch && checkbox("Discard uncommitted work too", { name: "discard" }),
  );
}

function usageFacts({ usage }, { contextUsed, contextSize, cost }) {
  const context = contextSize > 0 && [
    `${compact(contextUsed ?? 0)} of ${compact(contextSize)}`,
    h("progress", { max: contextSize, value: contextUsed ?? 0, "aria-label": "Context used" }),
  ];
  return facts([
    ["Input", usage.inputTokens && exact(usage.inputTokens)],
    ["Output", usage.outputTokens && exact(usage.outputTokens)],
    ["Tokens", exact(usage.totalTokens ?? 0)],
    ["Cost", cost?.amount && `${Number(cost.amount).toFixed(2)} ${cost.currency ?? ""}`],
    ["Context", context],
  ]);
}

/** `changed` is called after the session has been changed from here. */
export function sessionPanel(context, changed) {
  const [about, usage, plan, actions] = [h("div.stack"), h("div"), h("div"), h("div.buttons")];
  const element = h(
    "aside.panel",
    { "aria-label": "Session details", tabindex: -1 },
    section("Session", about),
    plan,
    section("Usage", usage),
    actions,
  );
  const drawnFrom = new Map();

  function draw(part, data, render) {
    const text = JSON.stringify(data);
    if (drawnFrom.get(part) !== text) fill(part, render());
    drawnFrom.set(part, text);
  }

  function permissionField(value) {
    async function onchange({ target }) {
      try {
        await context.call("session.configure", { permission: target.value });
        toast("Permission changed");
        changed();
      } catch (error) {
        target.value = value;
        complain(error);
      }
    }
    return field(
      "Permission",
      select("permission", permissionsUpTo(context.app.bridge.me), {
        value,
        onchange,
        "data-id": "permission",
      }),
    );
  }

  function show(session, transcript) {
    const { sessionId, provider, model, workingDirectory, branch, createdAt, permission, status } =
      session;
    const pairs = [
      ["Agent", provider],
      ["Model", model],
      ["Directory", workingDirectory],
      ["Branch", branch],
      ["Started", dateTime(createdAt)],
      ["Id", sessionId],
    ];
    const small = { style: ".small" };
    draw(about, [pairs, permission], () => [facts(pairs), permissionField(permission)]);
    draw(
      plan,
      transcript.plan,
      () => transcript.plan.length > 0 && section("Plan", planList(transcript.plan)),
    );
    draw(usage, [session.usage, transcript.usage], () => usageFacts(session, transcript.usage));
    draw(actions, [status === "closed", branch], () => [
      action("Changes", () => showChanges(context, session), small),
      action("Agent log", () => showLog(context), small),
      status !== "closed" &&
        action("Close", () => context.call("session.close").then(changed), {
          ...small,
          title: "Stop the agent and keep the history",
        }),
      action("Delete…", () => askToDelete(context, session), { style: ".small.risky" }),
    ]);
  }

  return { element, show };
}
