// One schedule: what it does, what can be done to it, and how each run went.

import { go, h, href } from "../lib/dom.js";
import { duration, plural } from "../lib/format.js";
import { dateTime, until } from "../lib/time.js";
import { action, toast } from "../widgets/actions.js";
import { ask } from "../widgets/dialog.js";
import { live, liveList } from "../widgets/live.js";
import { backLink, badge, facts, page, row, rows, section } from "../widgets/page.js";
import { PERMISSIONS } from "../widgets/task-fields.js";

function occurrenceRow({
  number,
  plannedAt,
  count,
  manual,
  status,
  reason,
  sessionId,
  admittedAt,
  endedAt,
}) {
  const took = admittedAt && endedAt && (Date.parse(endedAt) - Date.parse(admittedAt)) / 1000;
  const details = [
    `Run ${number}`,
    manual && "By hand",
    count > 1 && plural(count, "time"),
    took >= 1 && `Took ${duration(took)}`,
    reason,
  ];
  return row(
    { to: sessionId && href("sessions", sessionId), title: dateTime(plannedAt), details },
    badge(status),
  );
}

export function scheduleView(app, scheduleId) {
  const call = (method) => app.bridge.call(method, { scheduleId });
  const refresh = () => Promise.all([summary.refresh(), history.refresh()]);

  async function runNow() {
    const { status, reason } = await call("schedule.run");
    if (reason) toast(`${status}: ${reason}`, "problem");
    else toast(status === "waiting" ? "It runs when the last run ends" : "Started");
    await refresh();
  }

  function askToDelete() {
    const submit = () => call("schedule.delete").then(() => go("schedules"));
    ask(
      { title: "Delete this schedule?", verb: "Delete", danger: true, submit },
      h("p.muted", "It will not run again. Its sessions stay."),
    );
  }

  function controls({ status }) {
    const [label, symbol] = status === "paused" ? ["Resume", "play"] : ["Pause", "pause"];
    return [
      action("Delete…", askToDelete, { style: ".quiet.risky" }),
      h("a.button", { href: href("schedules", scheduleId, "edit") }, "Edit"),
      status !== "finished" &&
        action(label, () => call(`schedule.${label.toLowerCase()}`).then(refresh), {
          symbol,
          "data-id": "pause",
        }),
      action("Run now", runNow, { style: ".primary", "data-id": "run" }),
    ];
  }

  function render(schedule) {
    const { name, status, description, nextRunAt, task } = schedule;
    app.setTitle(name);
    const about = facts([
      ["Status", badge(status)],
      ["When", description],
      ["Next run", nextRunAt && [`${dateTime(nextRunAt)} your time, `, until(nextRunAt)]],
      ["Task", h("span.passage", task.taskPrompt)],
      ["Agent", [task.provider, task.model].filter(Boolean).join(", ") || "Chosen for each run"],
      ["Directory", task.workingDirectory],
      ["Permission", Object.fromEntries(PERMISSIONS)[task.permission]],
    ]);
    const head = {
      title: name,
      back: backLink("#/schedules", "schedules"),
      actions: controls(schedule),
    };
    return page(head, h("div.card", about), section("History", history.element));
  }

  const history = liveList(
    app,
    { method: "schedule.history", key: "occurrences", params: () => ({ scheduleId }) },
    (occurrences) =>
      occurrences.length
        ? rows(occurrences.map(occurrenceRow))
        : h("p.muted", "It has not run yet. Each run will link to its session."),
  );
  const summary = live(app, () => call("schedule.get"), render);
  return summary.element;
}
