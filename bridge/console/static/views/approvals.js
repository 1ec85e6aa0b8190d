// The inbox of approvals.

import { batchBar } from "../approvals/batch.js";
import { ApprovalCard } from "../approvals/card.js";
import { delegationSection } from "../approvals/handover.js";
import { notificationSwitch } from "../approvals/notifications.js";
import { approvalTabs } from "../approvals/tabs.js";
import { fill, h } from "../lib/dom.js";
import { action } from "../widgets/actions.js";
import { empty, loading, page } from "../widgets/page.js";

const MOST_CARDS = 100;

export function approvalsView(app) {
  const { bridge, inbox, signal } = app;
  const cards = new Map();
  const [list, rest] = [h("div.stack"), h("div")];
  const batch = batchBar(bridge, () => [...cards.values()].filter((card) => card.isSelected));

  const selectable = () => [...cards.values()].filter((card) => inbox.isMine(card.approval));
  const allSelected = () => selectable().every((card) => card.isSelected);

  function showSelection() {
    selectAll.hidden = selectable().length < 2;
    selectAll.textContent = allSelected() ? "Select none" : "Select all";
    batch.refresh();
  }

  function toggleAll() {
    const wanted = !allSelected();
    for (const card of selectable()) card.isSelected = wanted;
    showSelection();
  }

  const selectAll = action("Select all", toggleAll, { style: ".quiet" });

  // Cards are never reordered, and a new one goes last, so that nothing moves under the reader.
  function draw() {
    for (const [id, card] of cards) {
      if (inbox.pending.has(id)) continue;
      card.element.remove();
      cards.delete(id);
    }
    for (const [id, approval] of inbox.pending) {
      if (cards.has(id)) cards.get(id).show(approval);
      else if (cards.size < MOST_CARDS) {
        cards.set(id, new ApprovalCard(app, approval, { onSelect: showSelection }));
        list.append(cards.get(id).element);
      }
    }
    const unshown = inbox.pending.size - cards.size;
    const nothing = () =>
      empty(
        "approvals",
        "Nothing is waiting for you",
        "When an agent wants to run a command or change a file, it asks here first.",
      );
    fill(
      rest,
      unshown > 0 && h("p.muted", `${unshown} more will appear as these are settled.`),
      !cards.size && (inbox.isLoaded ? nothing() : loading()),
    );
    showSelection();
  }

  inbox.addEventListener("change", draw, { signal });
  draw();
  return page(
    { title: "Approvals", actions: notificationSwitch() },
    h("div.toolbar.spread", approvalTabs("#/approvals"), selectAll),
    list,
    rest,
    batch.element,
    bridge.me.role !== "runner" && delegationSection(app),
  );
}
