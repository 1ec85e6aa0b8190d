// A unified diff, coloured and numbered. Every line of it is shown, whatever it holds.

import { h } from "../lib/dom.js";
import { visible } from "../lib/visible.js";

const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;
// The browser lays out only the groups that are in sight.
const GROUP_LINES = 200;

/** Each line's kind and number. Counting a hunk's lines tells a removed "-- x" from a header. */
function classify(patch) {
  let [before, after, toRemove, toAdd] = [0, 0, 0, 0];
  return patch
    .replace(/\n$/, "")
    .split("\n")
    .map((text) => {
      const hunk = HUNK.exec(text);
      if (hunk) {
        [before, toRemove, after, toAdd] = hunk.slice(1).map((number) => Number(number ?? 1));
        return { kind: "hunk", text };
      }
      if (text[0] === "\\") return { kind: "hunk", text };
      if (toRemove <= 0 && toAdd <= 0) return { kind: "file", text };
      const kind = { "+": "added", "-": "removed" }[text[0]] ?? "same";
      const number = kind === "removed" ? before : after;
      if (kind !== "added") [before, toRemove] = [before + 1, toRemove - 1];
      if (kind !== "removed") [after, toAdd] = [after + 1, toAdd - 1];
      return { kind, text, number };
    });
}

export function diffView(patch) {
  const lines = classify(patch).map(({ kind, text, number }) =>
    h(`div.line.${kind}`, { "data-number": number }, h("span", visible(text))),
  );
  const groups = [];
  for (let at = 0; at < lines.length; at += GROUP_LINES)
    groups.push(h(at ? "div.later" : "div", lines.slice(at, at + GROUP_LINES)));
  return h("div.diff", groups);
}

export function diffSize(patch) {
  const lines = classify(patch);
  const count = (wanted) => lines.filter(({ kind }) => kind === wanted).length;
  return h(
    "span.diff-size",
    h("span.plus", `+${count("added")}`),
    h("span.minus", `−${count("removed")}`),
  );
}
