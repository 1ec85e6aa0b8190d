// A tool call or a terminal: one line, which unfolds to what went in and what came out.

import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { visible } from "../lib/visible.js";
import { action } from "../widgets/actions.js";
import { diffSize, diffView } from "../widgets/diff.js";

// A diff up to this size starts unfolded.
const OPEN_DIFF_CHARACTERS = 2500;
const TITLE_CHARACTERS = 300;
const ESCAPE_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][A-Z0-9])/g;

/** As a terminal would leave it, without the colours. A carriage return starts its line again. */
function terminalText(text) {
  const lines = text.replace(ESCAPE_SEQUENCE, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

const output = (text, style = "") =>
  text && h(`pre.output.capped${style}`, { tabindex: 0 }, terminalText(text));

function mark(state) {
  if (state === "Running") return h("span.spinner", { role: "img", "aria-label": state });
  return state === "Done"
    ? h("span.done", { role: "img", "aria-label": state }, icon("check"))
    : h("span.badge.plain", state);
}

/** The body is made only while it is open. The item remembers what the reader chose. */
export function fold(item, spec, { summary, body, startsOpen = () => false }) {
  const [head, content] = [
    h("summary", { onclick: () => (item.isOpen = !element.open) }),
    h("div.fold-body"),
  ];
  const element = h(
    spec,
    { ontoggle: () => element.open && !content.firstChild && fill(content, body()) },
    head,
    content,
  );

  function update() {
    element.open = item.isOpen ?? startsOpen();
    fill(head, summary());
    fill(content, element.open && body());
  }

  update();
  return { element, update };
}

export function toolView(item, { call }) {
  async function fetchWhole() {
    for (const [name, offset] of Object.entries(item.cutAt)) {
      if (offset) item[name] = (await call("session.event", { offset }))[name];
    }
    item.cutAt = {};
    view.update();
  }

  function state() {
    if (item.status === "failed") return h("span.badge.bad", "Failed");
    return mark(item.status === "completed" ? "Done" : item.isLive ? "Running" : "Unfinished");
  }

  const view = fold(item, "details.tool", {
    startsOpen: () => item.diff?.length < OPEN_DIFF_CHARACTERS,
    summary: () => [
      icon(item.kind),
      h("span.tool-title", item.title.slice(0, TITLE_CHARACTERS)),
      item.diff && diffSize(item.diff),
      state(),
    ],
    body: () => [
      item.command && h("pre.command", visible(item.command)),
      item.diff ? diffView(item.diff) : item.paths && h("pre.paths", item.paths.join("\n")),
      !item.command && !item.diff && item.input && output(JSON.stringify(item.input, null, 2)),
      output(item.output) || (!item.diff && h("p.hint", "No output.")),
      Object.values(item.cutAt ?? {}).some(Boolean) &&
        action("Show all of it", fetchWhole, { style: ".more" }),
    ],
  });
  return view;
}

export function terminalView(item, { app, call }) {
  const isRunning = () => item.event !== "exited" && !item.isLost;
  const stop = action(
    "Stop the command",
    () => call("session.stopTerminal", { terminalId: item.terminalId }),
    { style: ".small", symbol: "stop" },
  );

  function state() {
    if (item.event !== "exited") return mark(item.isLost ? "Unfinished" : "Running");
    return item.exitCode === 0
      ? mark("Done")
      : h("span.badge.bad", item.signal ?? `Exit ${item.exitCode}`);
  }

  // A terminal that went down with the bridge has no event for its end.
  async function checkAlive() {
    const { terminals } = await call("session.terminals");
    item.isLost = !terminals.some(({ terminalId }) => terminalId === item.terminalId);
    if (item.isLost) view.update();
  }

  const view = fold(item, "details.tool", {
    startsOpen: () => true,
    summary: () => [
      icon("execute"),
      h("span.tool-title.mono", visible(item.command?.slice(0, TITLE_CHARACTERS) ?? "Terminal")),
      state(),
    ],
    body: () => [
      item.isCut && h("p.hint", "Only the end of its output is shown."),
      output(item.text, ".tail") || h("p.hint", "No output."),
      isRunning() && stop,
    ],
  });
  if (isRunning())
    app.bridge.whenOpen(app.signal, () => isRunning() && checkAlive().catch(() => {}));
  return view;
}
