// A session's events folded into the items of a transcript. No elements are made here.

import { cut } from "../markdown/blocks.js";

// Longer text becomes several items, so that drawing one always takes little time.
const ITEM_CHARACTERS = 8000;
const TERMINAL_CHARACTERS = 64 * 1024;

/** Items are only ever added at the end. One that changes gets a higher `version`. */
export class Transcript {
  items = [];
  /** The prompts of turns that have not begun, by turn id. */
  waiting = new Map();
  /** The latest plan's entries, and the latest word on the model's context and cost. */
  plan = [];
  usage = {};
  /** Whether the log's first events are missing. */
  isPartial = null;
  #running = null;
  #startedAt = null;
  // Turns that were cancelled in the queue. They are shown once the running turn has ended.
  #dropped = [];
  #byKey = new Map();

  add(event) {
    this.isPartial ??= event.offset > 1;
    const { type, turnId } = event;
    if (type === "delta" || type === "thought") this.#text(event);
    else if (type === "prompt") this.#prompt(event);
    else if (type === "status") this.#status(event);
    else if (type === "tool") this.#tool(event);
    else if (type === "terminal") this.#terminal(event);
    else if (type === "content") this.#push(event);
    else if (type === "usage") Object.assign(this.usage, event);
    else if (type === "plan") this.plan = this.#merge(`plan ${turnId}`, event).entries;
    else if (type === "approval" && event.approval.level !== "P1") {
      this.#merge(event.approval.approvalId, {
        type,
        approval: { ...event.approval, truncated: event.truncated },
      });
    }
  }

  #push(fields) {
    const item = { ...fields, version: 0 };
    this.items.push(item);
    return item;
  }

  #merge(key, fields) {
    const item = this.#byKey.get(key) ?? this.#byKey.set(key, this.#push({})).get(key);
    return Object.assign(item, fields, { version: item.version + 1 });
  }

  #text({ type, turnId, delta }) {
    let item = this.items.at(-1);
    if (item?.type !== type || item.turnId !== turnId)
      item = this.#push({ type, turnId, text: "" });
    item.text += delta;
    item.version++;
    while (item.text.length > ITEM_CHARACTERS) {
      const [head, rest] = cut(item.text, ITEM_CHARACTERS);
      item.text = head;
      item = this.#push({ type, turnId, text: rest, continues: true });
    }
  }

  #prompt({ turnId, prompt, at, source }) {
    const text = (this.waiting.get(turnId)?.text ?? "") + prompt;
    this.waiting.set(turnId, { type: "prompt", turnId, text, at, source });
  }

  #tool(event) {
    const item = this.#merge(`tool ${event.turnId} ${event.toolCallId}`, event);
    item.isLive = event.turnId === this.#running;
    // For each large field, the event to fetch for the whole of it.
    for (const name of ["input", "diff", "output"]) {
      if (name in event) item.cutAt = { ...item.cutAt, [name]: event.truncated && event.offset };
    }
  }

  #terminal({ output = "", omittedBytes, ...event }) {
    const item = this.#merge(`terminal ${event.terminalId}`, event);
    const text =
      (item.text ?? "") + (omittedBytes ? `\n[${omittedBytes} bytes left out]\n` : "") + output;
    item.isCut ||= text.length > TERMINAL_CHARACTERS;
    item.text = text.slice(-TERMINAL_CHARACTERS);
  }

  #status(event) {
    const { turnId, at } = event;
    if (event.event === "queued") return;
    const prompt = this.waiting.get(turnId);
    this.waiting.delete(turnId);
    if (event.event === "started") {
      [this.#running, this.#startedAt] = [turnId, at];
      if (prompt) this.#push(prompt);
    } else if (event.event === "context_rebuilt") this.#push({ type: "rebuilt" });
    else if (prompt) this.#dropped.push(prompt, { ...event, type: "ending" });
    else this.#end(event);
    if (!this.#running) for (const fields of this.#dropped.splice(0)) this.#push(fields);
  }

  #end(event) {
    for (const item of this.items.slice(
      this.items.findLastIndex(({ type }) => type === "prompt") + 1,
    )) {
      if (item.isLive) Object.assign(item, { isLive: false, version: item.version + 1 });
    }
    const seconds = this.#startedAt && (Date.parse(event.at) - Date.parse(this.#startedAt)) / 1000;
    this.#push({ ...event, type: "ending", seconds });
    this.#running = this.#startedAt = null;
  }
}
