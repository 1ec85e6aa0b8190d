// One approval in full, with its context and its history. A webhook's link opens this.

import { ApprovalCard } from "../approvals/card.js";
import { timeline } from "../approvals/timeline.js";
import { fill, h, href } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { visible } from "../lib/visible.js";
import { live } from "../widgets/live.js";
import { backLink, facts, page, section } from "../widgets/page.js";

export function approvalView(app, approvalId) {
  const { bridge, inbox, signal } = app;
  const about = h("div.columns");
  let card;

  function context({ context, reason, requester, assignee, sessionId, answer }) {
    const passage = (text) => text && h("span.passage", visible(text));
    const own = sessionId && requester === bridge.me.name;
    return facts([
      ["Asked by", requester],
      ["Assigned to", assignee],
      ["Why", capital(reason)],
      ["Answer", passage(answer)],
      ["Task", passage(context.prompt)],
      ["Agent said", passage(context.lastMessage)],
      ["Session", own && h("a", { href: href("sessions", sessionId) }, "Open the transcript")],
    ]);
  }

  function render(approval) {
    card ??= new ApprovalCard(app, approval, { alone: true, onChange: () => view.refresh() });
    card.show(approval);
    fill(
      about,
      section("Context", context(approval)),
      section("History", timeline(approval.history)),
    );
    return [card.element, about];
  }

  const view = live(app, () => bridge.call("approval.get", { approvalId }), render);
  inbox.addEventListener("change", view.refresh, { signal });
  return page({ title: "Approval", back: backLink("#/approvals", "approvals") }, view.element);
}
