// The list of sessions.

import { h, href } from "../lib/dom.js";
import { baseName, compact } from "../lib/format.js";
import { afterPause } from "../lib/pace.js";
import { ago } from "../lib/time.js";
import { action } from "../widgets/actions.js";
import { checkbox, input, segments } from "../widgets/fields.js";
import { liveList } from "../widgets/live.js";
import { empty, newLink, page, row, rows } from "../widgets/page.js";
import { sessionBadge } from "../widgets/session-badge.js";

const STATUSES = [
  ["", "All"],
  ["running", "Running"],
  ["idle", "Idle"],
  ["closed", "Closed"],
];

export function sessionsView(app) {
  const { bridge, inbox, signal } = app;
  const filters = {};

  function filter(name, value) {
    filters[name] = value || undefined;
    list.refresh();
  }

  function sessionRow(session) {
    const { sessionId, user, title, provider, workingDirectory, branch, usage, queued, turnId } =
      session;
    const own = user === bridge.me.name;
    const place =
      branch ?? (workingDirectory.includes("/scratch/") ? null : baseName(workingDirectory));
    const details = [
      !own && user,
      provider,
      place,
      usage.totalTokens && `${compact(usage.totalTokens)} tokens`,
      queued && `${queued} queued`,
      ago(session.lastActivityAt),
    ];
    const stop = () =>
      bridge.call("session.cancel", { sessionId, user, turnId }).then(list.refresh);
    return row(
      { to: own && href("sessions", sessionId), title: title || sessionId, details },
      !own && turnId && action("Stop", stop, { style: ".small" }),
      sessionBadge(session),
    );
  }

  function render(sessions) {
    if (sessions.length) return rows(sessions.map(sessionRow));
    if (filters.query || filters.status)
      return empty(
        "search",
        "No session matches",
        "Search looks at titles and ids. Try fewer words, or another status.",
      );
    const start = h("a.button", { href: "#/new-session" }, "Start your first session");
    return empty(
      "sessions",
      "No sessions yet",
      "Give an agent a task here. Sessions begun from an editor, a script or a schedule appear here too.",
      start,
    );
  }

  const list = liveList(
    app,
    { method: "session.list", key: "sessions", params: () => filters },
    render,
  );
  const oninput = afterPause(() => filter("query", search.value.trim()));
  const search = input("query", {
    type: "search",
    "aria-label": "Search sessions",
    placeholder: "Search sessions",
    maxlength: 256,
    "data-key": "/",
    oninput,
  });
  inbox.addEventListener("change", list.refresh, { signal });
  return page(
    { title: "Sessions", actions: newLink("#/new-session", "New session") },
    h(
      "div.toolbar",
      search,
      segments("status", "Status", STATUSES, "", (status) => filter("status", status)),
      bridge.me.role === "admin" &&
        checkbox("Everyone’s", { onchange: ({ target }) => filter("allUsers", target.checked) }),
    ),
    list.element,
  );
}
