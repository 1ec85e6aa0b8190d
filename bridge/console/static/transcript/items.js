// The view of each kind of transcript item, as `{element, update}`.

import { ApprovalCard } from "../approvals/card.js";
import { deed } from "../approvals/timeline.js";
import { fill, h, href } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { ago } from "../lib/time.js";
import { visible } from "../lib/visible.js";
import { Markdown, markdown, outsideLink } from "../markdown/render.js";
import { action } from "../widgets/actions.js";
import { meta, toneOf } from "../widgets/page.js";
import { endingView } from "./ending.js";
import { fold, terminalView, toolView } from "./tool.js";

const PROMPT_CHARACTERS = 2000;
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const PLAN_MARKS = { completed: ["done", "Done"], in_progress: ["half", "Under way"] };

function redrawn(spec, children) {
  const element = h(spec);
  const update = () => fill(element, children());
  update();
  return { element, update };
}

export function planList(entries) {
  const entry = ({ content, status }) => {
    const [symbol, words] = PLAN_MARKS[status] ?? ["ring", "To do"];
    return h(
      `li.${symbol}`,
      h("span", { role: "img", "aria-label": words }, icon(symbol)),
      content,
    );
  };
  return h("ul.plan", entries.map(entry));
}

function promptView(item) {
  const showAll = () => {
    item.isOpen = true;
    view.update();
  };
  const view = redrawn("div.prompt", () => {
    const text = item.isOpen ? item.text : item.text.slice(0, PROMPT_CHARACTERS);
    const more = text !== item.text && action("Show all of it", showAll, { style: ".more" });
    return [
      h("div.bubble", text, more),
      meta(item.source === "schedule" && "From a schedule", ago(item.at)),
    ];
  });
  return view;
}

function textView(item) {
  const text = new Markdown();
  const update = () => text.show(item.text);
  const outside = item.turnId === null && !item.continues && h("p.hint", "Between turns");
  return { element: h("div.answer", outside, update()), update };
}

function approvalView(item, { app }) {
  const element = h("div");
  let card;

  function update() {
    const { approval } = item;
    if (approval.status === "pending") {
      card ??= new ApprovalCard(app, approval);
      card.show(approval);
      fill(element, card.element);
      return;
    }
    const last = approval.history.at(-1);
    const what = h("span.clip", visible(approval.title.slice(0, PROMPT_CHARACTERS)));
    const link = { href: href("approvals", approval.approvalId) };
    fill(
      element,
      h(
        `a.verdict.${toneOf(approval.status)}`,
        link,
        icon("approvals"),
        h("span", deed(last)),
        what,
      ),
    );
  }

  update();
  return { element, update };
}

function content({ type, mimeType, data, uri, name, resource }) {
  if (type === "image" && data && PICTURES.includes(mimeType)) {
    return h("img.picture", {
      src: `data:${mimeType};base64,${data}`,
      alt: "An image from the agent",
    });
  }
  if (typeof resource?.text === "string")
    return h("pre.output.capped", { tabindex: 0 }, resource.text);
  const address = uri ?? resource?.uri;
  return address
    ? outsideLink(String(address), String(name ?? address))
    : h("p.hint", `Content of type ${type} is not shown here.`);
}

function contentView(item, { call }) {
  async function fetchWhole() {
    Object.assign(item, { truncated: false }, await call("session.event", { offset: item.offset }));
    view.update();
  }
  const view = redrawn("div", () =>
    item.truncated ? action("Show a large attachment", fetchWhole) : content(item.content),
  );
  return view;
}

const VIEWS = {
  prompt: promptView,
  delta: textView,
  thought: (item) =>
    fold(item, "details.thought", {
      summary: () => [icon("think"), "Thinking"],
      body: () => markdown(item.text),
    }),
  tool: toolView,
  terminal: terminalView,
  plan: (item) => redrawn("div.plan-card", () => [h("p.hint", "Plan"), planList(item.entries)]),
  approval: approvalView,
  content: contentView,
  rebuilt: () => ({
    element: h(
      "p.notice",
      icon("info"),
      "The agent could not reload this conversation, so it was rebuilt from the log.",
    ),
  }),
  ending: endingView,
};

/** `context` has the `app`, and `call` for a method of this session. */
export const itemView = (item, context) => VIEWS[item.type](item, context);
