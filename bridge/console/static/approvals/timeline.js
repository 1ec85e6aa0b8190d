// An approval's history, as a timeline.

import { h } from "../lib/dom.js";
import { dateTime } from "../lib/time.js";
import { visible } from "../lib/visible.js";
import { toneOf } from "../widgets/page.js";

const DEEDS = {
  STAGED: "asked",
  VOTED: "voted to allow it",
  VOTE_LAPSED: "no longer counts as a vote",
  TRANSFERRED: "transferred it",
  ALLOWED: "allowed it",
  DENIED: "denied it",
  EXPIRED: "let it expire",
  CANCELLED: "withdrew it",
  CONSUMED: "used it",
};

export function deed({ event, by, onBehalfOf, from, to }) {
  const origin = from === (onBehalfOf ?? by) ? "" : ` from ${from ?? "all approvers"}`;
  const route = event === "TRANSFERRED" && `${origin} to ${to ?? "all approvers"}`;
  return [
    h("strong", by === "bridge" ? "The bridge" : by),
    ` ${DEEDS[event] ?? event}`,
    route,
    onBehalfOf && ` for ${onBehalfOf}`,
  ];
}

export function timeline(history) {
  const step = (entry) =>
    h(
      `li.${toneOf(entry.event.toLowerCase())}`,
      h("p", deed(entry)),
      h("time.hint", { datetime: entry.at }, dateTime(entry.at)),
      entry.comment && h("blockquote", visible(entry.comment)),
    );
  return h("ol.timeline", history.map(step));
}
