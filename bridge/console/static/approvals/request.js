// Exactly what an approval asks for.

import { h } from "../lib/dom.js";
import { spelledOut, visible } from "../lib/visible.js";
import { markdown } from "../markdown/render.js";
import { diffView } from "../widgets/diff.js";

const PREVIEW_LINES = 30;
const PREVIEW_CHARACTERS = 3000;

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** The tool's raw input, less the fields that only repeat the command, a path or the diff. */
function furtherDetail({ detail, command, paths = [], diff = "", kind, choices }) {
  if (!detail || typeof detail === "string") return detail;
  // The form behind a question with one field says no more than its choices.
  if (kind === "question" && choices && Object.keys(detail.properties ?? {}).length === 1)
    return null;
  const inDiff = new Set(diff.split("\n").map((line) => line.slice(1)));
  const repeats = (value) =>
    typeof value === "string" &&
    (value === command ||
      paths.includes(value) ||
      (diff && value.split("\n").every((line) => inDiff.has(line))));
  const fields = Object.entries(detail).filter(([, value]) => !repeats(value));
  return fields.map(([name, value]) => `${name}: ${asText(value)}`).join("\n");
}

const preview = (text) => text.slice(0, PREVIEW_CHARACTERS).split("\n", PREVIEW_LINES).join("\n");

/** Unless `inFull`, long parts are cut. `isWhole` says that nothing at all is left out. */
export function requestView(approval, inFull) {
  let isWhole = !approval.truncated;
  const part = (whole, render) => {
    if (!whole) return null;
    const text = inFull ? whole : preview(whole);
    isWhole &&= text === whole;
    return render(text);
  };
  const isPlan = approval.kind === "plan" && typeof approval.detail === "string";
  const paths = (approval.paths ?? []).filter(
    (path) => !approval.diff?.includes(`\n+++ ${path}\n`),
  );
  const element = h(
    "div.request",
    approval.title !== approval.command &&
      part(approval.title, (text) => h("p.request-title", visible(text))),
    part(approval.command, (text) => h("pre.command", visible(text))),
    part(paths.join("\n"), (text) => h("pre.paths", visible(text))),
    part(approval.diff, diffView),
    part(furtherDetail(approval), (text) =>
      isPlan ? markdown(spelledOut(text)) : h("pre.output", visible(text)),
    ),
  );
  return { element, isWhole };
}
