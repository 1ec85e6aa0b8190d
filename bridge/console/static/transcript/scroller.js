// A long list of which only the part near the viewport is in the document.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { oncePerFrame } from "../lib/pace.js";

// In heights of the viewport, beyond each of its edges: how much is drawn, and how much is kept.
const DRAWN = 2;
const KEPT = 5;
const STEP_ITEMS = 4;
const AT_END_PIXELS = 32;

/** Follows the end of the list, until the reader scrolls away from it. */
export class Scroller {
  element;
  /** Call when items have been added or changed. */
  refresh = oncePerFrame(() => this.#draw());
  #list = h("div.items");
  #viewport = h(
    "div.transcript",
    { tabindex: 0, role: "region", "aria-label": "Transcript" },
    this.#list,
  );
  #toStart = h(
    "button.button.square",
    { "aria-label": "Go to the start", "data-key": "Home", onclick: () => this.#jump(0) },
    icon("up"),
  );
  #toEnd = h(
    "button.button",
    { "data-key": "End", onclick: () => this.follow() },
    icon("down"),
    "Latest",
  );
  #jumps = h("div.jumps.idle", this.#toStart, this.#toEnd);
  #viewOf;
  #items = [];
  // What is drawn, as `{item, view, version}`, beginning with the item at `#first`.
  #drawn = [];
  #first = 0;
  #following = true;
  #lastTop = 0;

  /** `viewOf(item)` returns `{element, update}`. */
  constructor(viewOf, signal) {
    this.#viewOf = viewOf;
    this.element = h("div.transcript-frame", this.#viewport, this.#jumps);
    this.#viewport.addEventListener("scroll", this.refresh, { passive: true });
    // What the reader unfolds should stay where it is.
    this.#list.addEventListener(
      "click",
      ({ target }) => target.closest("summary, .more") && (this.#following = false),
    );
    const resizes = new ResizeObserver(this.refresh);
    resizes.observe(this.#viewport);
    resizes.observe(this.#list);
    signal.addEventListener("abort", () => resizes.disconnect());
  }

  /** The array may grow afterwards. */
  show(items) {
    this.#items = items;
    this.#jump(items.length);
  }

  follow() {
    this.#following = true;
    this.refresh();
  }

  get #end() {
    return this.#first + this.#drawn.length;
  }

  get #below() {
    return this.#viewport.scrollHeight - this.#viewport.scrollTop - this.#viewport.clientHeight;
  }

  #jump(index) {
    this.#restartAt(index);
    this.#following = index === this.#items.length;
    this.#lastTop = this.#viewport.scrollTop;
    this.refresh();
  }

  #restartAt(index) {
    this.#list.replaceChildren();
    this.#drawn = [];
    this.#first = index;
  }

  #entries(from, to) {
    return this.#items
      .slice(from, to)
      .map((item) => ({ item, view: this.#viewOf(item), version: item.version }));
  }

  #append(count) {
    const added = this.#entries(this.#end, this.#end + count);
    this.#list.append(...added.map(({ view }) => view.element));
    this.#drawn.push(...added);
  }

  #prepend() {
    const added = this.#entries(Math.max(0, this.#first - STEP_ITEMS), this.#first);
    this.#list.prepend(...added.map(({ view }) => view.element));
    this.#drawn.unshift(...added);
    this.#first -= added.length;
  }

  /** Make a change without moving what is in sight. Not every browser does that by itself. */
  #steadily(change) {
    const top = this.#viewport.getBoundingClientRect().top;
    const anchor = this.#drawn.find(({ view }) => view.element.getBoundingClientRect().bottom > top)
      ?.view.element;
    const before = anchor?.getBoundingClientRect().top;
    change();
    const moved = anchor && anchor.getBoundingClientRect().top - before;
    if (this.#following) this.#viewport.scrollTop = this.#viewport.scrollHeight;
    else if (moved) this.#viewport.scrollTop += moved;
  }

  #noticeScrolling() {
    const atEnd = this.#below < AT_END_PIXELS;
    const moved = this.#viewport.scrollTop - this.#lastTop;
    // Content that shrinks pulls the position up too, but then it stays at the very end.
    if (moved < 0 && this.#below > 1) this.#following = false;
    else if (atEnd && (moved > 0 || !this.#viewport.scrollTop) && this.#end === this.#items.length)
      this.#following = true;
  }

  #update() {
    for (const entry of this.#drawn) {
      if (entry.version !== entry.item.version) entry.view.update?.();
      entry.version = entry.item.version;
    }
    if (!this.#following) return;
    const behind = this.#items.length - this.#end;
    if (behind > this.#drawn.length + STEP_ITEMS) this.#restartAt(this.#items.length);
    else this.#append(behind);
  }

  #trim(height) {
    const { top, bottom } = this.#viewport.getBoundingClientRect();
    const boxes = this.#drawn.map(({ view }) => view.element.getBoundingClientRect());
    const above = boxes.filter((box) => box.bottom < top - KEPT * height).length;
    const below = boxes.filter((box) => box.top > bottom + KEPT * height).length;
    if (!above && !below) return;
    this.#steadily(() => {
      const gone = [
        ...this.#drawn.splice(this.#drawn.length - below),
        ...this.#drawn.splice(0, above),
      ];
      for (const { view } of gone) view.element.remove();
      this.#first += above;
    });
  }

  #draw() {
    const height = this.#viewport.clientHeight;
    if (!height) return;
    this.#noticeScrolling();
    this.#steadily(() => this.#update());
    while (this.#first > 0 && this.#viewport.scrollTop < DRAWN * height)
      this.#steadily(() => this.#prepend());
    while (this.#end < this.#items.length && this.#below < DRAWN * height) this.#append(STEP_ITEMS);
    this.#trim(height);
    this.#lastTop = this.#viewport.scrollTop;
    this.#jumps.classList.toggle("idle", this.#following || this.#below < AT_END_PIXELS);
  }
}
