// The list of schedules.

import { h, href } from "../lib/dom.js";
import { until } from "../lib/time.js";
import { liveList } from "../widgets/live.js";
import { badge, empty, newLink, page, row, rows } from "../widgets/page.js";

function scheduleRow({ scheduleId, name, description, status, nextRunAt, lastOccurrence }) {
  const details = [
    description,
    nextRunAt && ["Next ", until(nextRunAt)],
    lastOccurrence && `Last run ${lastOccurrence.status}`,
  ];
  return row({ to: href("schedules", scheduleId), title: name, details }, badge(status));
}

function render(schedules) {
  if (schedules.length) return rows(schedules.map(scheduleRow));
  const create = h("a.button", { href: "#/new-schedule" }, "Create your first schedule");
  return empty(
    "schedules",
    "No schedules yet",
    "Have an agent triage issues each morning, update dependencies each week, or do one thing later.",
    create,
  );
}

export function schedulesView(app) {
  const list = liveList(app, { method: "schedule.list", key: "schedules" }, render);
  return page(
    { title: "Schedules", actions: newLink("#/new-schedule", "New schedule") },
    list.element,
  );
}
