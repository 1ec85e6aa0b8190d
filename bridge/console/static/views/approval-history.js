// Approvals that have been settled, newest first.

import { approvalTabs } from "../approvals/tabs.js";
import { deed } from "../approvals/timeline.js";
import { h, href } from "../lib/dom.js";
import { ago } from "../lib/time.js";
import { spelledOut } from "../lib/visible.js";
import { segments } from "../widgets/fields.js";
import { live } from "../widgets/live.js";
import { badge, empty, page, row, rows } from "../widgets/page.js";

const MOST_ROWS = 200;
const PAGE_APPROVALS = 500;
const TITLE_CHARACTERS = 200;
const STATUSES = [
  ["all", "All"],
  ["allowed", "Allowed"],
  ["denied", "Denied"],
  ["expired", "Expired"],
];

function summary({ approvalId, title, command, status, level, requester, history }) {
  return {
    approvalId,
    status,
    level,
    requester,
    title: (command ?? title).slice(0, TITLE_CHARACTERS),
    last: history.at(-1),
  };
}

function settledRow({ approvalId, title, status, level, requester, last }) {
  const details = [`Asked by ${requester}`, deed(last), level, ago(last.at)];
  return row(
    { to: href("approvals", approvalId), title: spelledOut(title), details },
    badge(status),
  );
}

export function approvalHistoryView(app) {
  // The bridge lists oldest first. So pages are read once, and only the last is read again.
  let walk = { status: "all", earlier: [] };

  async function load() {
    for (const own = walk; !app.signal.aborted;) {
      const { approvals, cursor } = await app.bridge.call("approval.list", {
        status: own.status,
        cursor: own.cursor,
        limit: PAGE_APPROVALS,
      });
      const settled = approvals.filter(
        ({ status, level }) => status !== "pending" && level !== "P1",
      );
      const newest = [...own.earlier, ...settled.map(summary)].slice(-MOST_ROWS);
      if (!cursor) return newest.toReversed();
      Object.assign(own, { cursor, earlier: newest });
    }
    return [];
  }

  function filter(status) {
    walk = { status, earlier: [] };
    list.refresh();
  }

  const list = live(app, load, (settled) =>
    settled.length
      ? rows(settled.map(settledRow))
      : empty(
          "approvals",
          "Nothing here yet",
          "Each decision is kept here, with who made it and when.",
        ),
  );
  return page(
    { title: "Approvals" },
    h(
      "div.toolbar.spread",
      approvalTabs("#/approval-history"),
      segments("status", "Outcome", STATUSES, "all", filter),
    ),
    list.element,
  );
}
