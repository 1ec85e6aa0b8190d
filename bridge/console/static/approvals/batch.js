// Deciding or transferring the selected approvals together.

import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { action, toast } from "../widgets/actions.js";
import { input } from "../widgets/fields.js";
import { askToTransfer } from "./handover.js";

// The most that the bridge takes in one call.
const BATCH_SIZE = 100;

/** `selected` returns the selected cards. Call `refresh` whenever that may have changed. */
export function batchBar(bridge, selected) {
  const comment = input("comment", {
    "aria-label": "Comment for all",
    placeholder: "Add a comment",
  });

  async function send(method, params, cards = selected()) {
    const ids = cards.map(({ approval }) => approval.approvalId);
    const outcomes = [];
    while (ids.length) {
      const batch = {
        approvalIds: ids.splice(0, BATCH_SIZE),
        comment: comment.value || undefined,
        ...params,
      };
      outcomes.push(...(await bridge.call(method, batch)).results);
    }
    const refused = outcomes.filter(({ ok }) => !ok);
    if (refused.length)
      toast(
        `${refused.length} of ${outcomes.length} refused: ${refused[0].error.message}`,
        "problem",
      );
    else toast(`Done for ${plural(outcomes.length, "approval")}`);
    comment.value = "";
  }

  function transfer() {
    const cards = selected();
    return askToTransfer(bridge, comment.value, (to) => send("approval.transfer", to, cards));
  }

  const count = h("strong");
  const hindrance = h(
    "p.hint",
    "To allow these, first show the long ones in full, and answer questions one by one.",
  );
  const allow = action("Allow selected", () => send("approval.decide", { decision: "allow" }), {
    style: ".primary",
  });
  const deny = action("Deny selected", () => send("approval.decide", { decision: "deny" }));
  const buttons = h("div.buttons", action("Transfer…", transfer, { style: ".quiet" }), deny, allow);
  const element = h(
    "div.batch.card",
    { role: "group", "aria-label": "Batch", hidden: true },
    count,
    comment,
    buttons,
    hindrance,
  );

  function refresh() {
    const cards = selected();
    element.hidden = !cards.length;
    count.textContent = `${cards.length} selected`;
    hindrance.hidden = cards.every((card) => card.isReady);
    allow.disabled = !hindrance.hidden;
  }

  return { element, refresh };
}
