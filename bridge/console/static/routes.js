// Which view an address shows.

import { accountView } from "./views/account.js";
import { approvalView } from "./views/approval.js";
import { approvalHistoryView } from "./views/approval-history.js";
import { approvalsView } from "./views/approvals.js";
import { newSessionView } from "./views/new-session.js";
import { scheduleView } from "./views/schedule.js";
import { scheduleFormView } from "./views/schedule-form.js";
import { schedulesView } from "./views/schedules.js";
import { sessionView } from "./views/session.js";
import { sessionsView } from "./views/sessions.js";
import { statusView } from "./views/status.js";
import { userView } from "./views/user.js";
import { usersView } from "./views/users.js";
import { h } from "./lib/dom.js";
import { empty, page } from "./widgets/page.js";

// A pattern, the section that it belongs to, and its view. Clients choose session ids, so no
// fixed word may follow `sessions/`.
const ROUTES = [
  [/^(?:sessions)?$/, "sessions", sessionsView],
  [/^new-session$/, "sessions", newSessionView],
  [/^sessions\/(.+)$/, "sessions", sessionView],
  [/^approvals$/, "approvals", approvalsView],
  [/^approval-history$/, "approvals", approvalHistoryView],
  [/^approvals\/(.+)$/, "approvals", approvalView],
  [/^schedules$/, "schedules", schedulesView],
  [/^new-schedule$/, "schedules", scheduleFormView],
  [/^schedules\/(.+)\/edit$/, "schedules", scheduleFormView],
  [/^schedules\/(.+)$/, "schedules", scheduleView],
  [/^status$/, "status", statusView],
  [/^users$/, "users", usersView],
  [/^users\/(.+)$/, "users", userView],
  [/^account$/, "account", accountView],
];

function nowhereView() {
  const back = h("a.button", { href: "#/sessions" }, "Go to sessions");
  return page(
    { title: "Not found" },
    empty("search", "There is no such page", "The link may be incomplete.", back),
  );
}

/** A view is a function of the app and an id. Its work ends when `app.signal` aborts. */
export function resolve(hash) {
  const path = hash.replace(/^#\/?/, "");
  for (const [pattern, section, view] of ROUTES) {
    const match = pattern.exec(path);
    if (!match) continue;
    try {
      return { section, view, id: match[1] && decodeURIComponent(match[1]) };
    } catch {
      break;
    }
  }
  return { view: nowhereView };
}
