// Markdown as elements. HTML in it stays text, and an image is a link that nothing loads.

import { h } from "../lib/dom.js";
import { copyButton } from "../widgets/actions.js";
import { parseBlocks } from "./blocks.js";
import { parseInline } from "./inline.js";

const LINKABLE = /^(?:https?:\/\/|mailto:)/i;

/** A link if its address is of a harmless kind, and otherwise only its words. */
export function outsideLink(url, ...words) {
  if (!LINKABLE.test(url)) return h("span", { title: url }, words);
  return h("a", { href: url, title: url, target: "_blank", rel: "noopener noreferrer" }, words);
}

function span(node, inLink) {
  if (typeof node === "string") return node;
  if (node.type === "code") return h("code", node.text);
  const isLink = "url" in node;
  const children = node.children.map((child) => span(child, inLink || isLink));
  if (!isLink) return h(node.type, children);
  const words = node.type === "image" ? ["Image: ", children] : children;
  return inLink ? words : outsideLink(node.url, words);
}

const spans = (text) => parseInline(text).map((node) => span(node, false));

function listItem({ checked, blocks }) {
  if (checked === undefined) return h("li", blocks.map(block));
  const box = h("input", {
    type: "checkbox",
    checked,
    disabled: true,
    "aria-label": checked ? "Done" : "To do",
  });
  return h("li.task", box, blocks.map(block));
}

function table({ alignments, head, rows }) {
  const row = (tag, cells) =>
    h(
      "tr",
      cells.map((text, column) => h(`${tag}.${alignments[column] ?? "left"}`, spans(text))),
    );
  const body = h(
    "tbody",
    rows.map((cells) => row("td", cells)),
  );
  return h("div.scroller", { tabindex: 0 }, h("table", h("thead", row("th", head)), body));
}

const BLOCKS = {
  paragraph: ({ text }) => h("p", spans(text)),
  // The page has the first level for itself.
  heading: ({ level, text }) => h(`h${Math.min(level + 1, 6)}`, spans(text)),
  rule: () => h("hr"),
  quote: ({ blocks }) => h("blockquote", blocks.map(block)),
  list: ({ first, items }) =>
    h(first === null ? "ul" : "ol", { start: first }, items.map(listItem)),
  code: ({ language, text }) =>
    h(
      "div.code",
      h("div.code-bar", h("span", language), copyButton(text)),
      h("pre", { tabindex: 0 }, text),
    ),
  table,
};

const block = (parsed) => BLOCKS[parsed.type](parsed);

/** A document that may grow. Blocks that have not changed keep their elements, and any selection. */
export class Markdown {
  element = h("div.markdown");
  #sources = [];

  show(text) {
    const lines = text.split(/\r?\n/);
    const blocks = parseBlocks(lines);
    const sources = blocks.map(({ start, end }) => lines.slice(start, end).join("\n"));
    let kept = 0;
    while (kept < sources.length && sources[kept] === this.#sources[kept]) kept++;
    for (let extra = this.#sources.length - kept; extra > 0; extra--)
      this.element.lastChild.remove();
    for (const parsed of blocks.slice(kept)) this.element.append(block(parsed));
    this.#sources = sources;
    return this.element;
  }
}

export const markdown = (text) => new Markdown().show(text);
