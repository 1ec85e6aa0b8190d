// One approval with the means to decide it. Allow is offered only while all of it is on the page.

import { fill, h, href } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { timeLeft } from "../lib/time.js";
import { visible } from "../lib/visible.js";
import { action, toast } from "../widgets/actions.js";
import { input } from "../widgets/fields.js";
import { badge, meta } from "../widgets/page.js";
import { askToTransfer } from "./handover.js";
import { requestView } from "./request.js";

const BY_KIND = {
  plan: "proposes a plan",
  question: "has a question",
  external: "asks to go ahead",
};
const BY_TOOL = {
  execute: "wants to run a command",
  edit: "wants to edit files",
  delete: "wants to delete files",
  move: "wants to move files",
  read: "wants to read files",
  fetch: "wants to fetch a page",
};

function headline({ kind, toolKind, requester, context }, me) {
  const whose = requester === me.name ? "Your" : `${requester}’s`;
  const who = kind === "external" ? "script" : `${context.provider ?? ""} agent`.trim();
  return `${whose} ${who} ${BY_KIND[kind] ?? BY_TOOL[toolKind] ?? "wants to use a tool"}`;
}

/** What is asked never changes, so a new state leaves it, and a half-typed comment, in place. */
export class ApprovalCard {
  element = h("article.approval.card", { tabindex: -1, "data-row": true });
  approval;
  #app;
  #options;
  #isWhole = false;
  #head = h("header");
  #body = h("div");
  #foot = h("footer");
  #comment = input("comment", {
    "aria-label": "Comment",
    placeholder: "Add a comment",
    "data-id": "comment",
  });
  #answer = input("answer", {
    "aria-label": "Answer",
    placeholder: "Your answer",
    "data-id": "answer",
  });
  #box = h("input", {
    type: "checkbox",
    "aria-label": "Select for a batch",
    "data-key": "x",
    "data-id": "select",
  });

  /** With `alone`, it has the page to itself. With `onSelect`, it can be picked for a batch. */
  constructor(app, approval, options = {}) {
    this.#app = app;
    this.#options = options;
    this.#box.onchange = options.onSelect;
    this.element.append(this.#head, this.#body, this.#foot);
    this.#showRequest(approval, options.alone);
    this.show(approval);
  }

  /** Whether it can be allowed with nothing more to read or to say. */
  get isReady() {
    return this.#isWhole && this.approval.kind !== "question";
  }

  get isSelected() {
    return this.#box.isConnected && this.#box.checked;
  }

  set isSelected(checked) {
    this.#box.checked = checked;
  }

  show(approval) {
    if (approval === this.approval || approval.history.length < this.approval?.history.length)
      return;
    this.approval = approval;
    const { approvalId, status, level, context, expiresAt } = approval;
    const words = headline(approval, this.#app.bridge.me);
    const link = { href: href("approvals", approvalId), "data-id": "open" };
    const places = [context.workingDirectory, context.branch].filter(Boolean).map(visible);
    const selectable = this.#options.onSelect && this.#app.inbox.isMine(approval);
    this.element.classList.toggle("pending", status === "pending");
    fill(
      this.#head,
      selectable && this.#box,
      h("h2", this.#options.alone ? words : h("a", link, words)),
      status === "pending"
        ? h("span.deadline", icon("schedules"), timeLeft(expiresAt))
        : badge(status),
      meta(level === "P3" ? "P3, needs two people" : level, ...places),
    );
    this.#showFoot();
  }

  #showRequest(approval, inFull) {
    const { element, isWhole } = requestView(approval, inFull);
    this.#isWhole = isWhole;
    const showAll = async () => {
      this.#showRequest(
        await this.#app.bridge.call("approval.get", { approvalId: approval.approvalId }),
        true,
      );
      this.#showFoot();
      this.#options.onSelect?.();
      this.element.focus({ preventScroll: true });
    };
    fill(
      this.#body,
      element,
      !isWhole && action("Show all of it", showAll, { style: ".more", symbol: "down" }),
    );
  }

  #showFoot() {
    const { status, deciders, votes, warning, level, requester } = this.approval;
    if (status !== "pending") return fill(this.#foot);
    const mine = this.#app.inbox.isMine(this.approval);
    const withdraw = () => this.#send("approval.cancel", {}, "Withdrawn");
    const transfer = () =>
      askToTransfer(this.#app.bridge, this.#comment.value, (to) =>
        this.#send("approval.transfer", to, `Transferred to ${to.toUser}`),
      );
    return fill(
      this.#foot,
      warning && h("p.notice.warn", icon("alert"), warning),
      votes && h("p.muted", `Allowed so far by ${votes.join(", ")}.`),
      mine
        ? this.#comment
        : h("span.muted.grow", `Waiting for ${deciders.join(", ") || "someone who may decide"}.`),
      h(
        "div.buttons",
        !mine && requester === this.#app.bridge.me.name && action("Withdraw", withdraw),
        mine && level === "P2" && action("Transfer…", transfer, { style: ".quiet" }),
        mine && action("Deny", () => this.#decide("deny"), { "data-key": "D", "data-id": "deny" }),
        mine && this.#waysToAllow(),
      ),
    );
  }

  #waysToAllow() {
    const { kind, choices } = this.approval;
    if (!this.#isWhole)
      return h("button.button.primary", { disabled: true, title: "Show all of it first" }, "Allow");
    const allow = (label, answer, attributes) =>
      action(label, () => this.#decide("allow", answer()), { style: ".primary", ...attributes });
    if (kind !== "question")
      return allow("Allow", () => undefined, {
        symbol: "check",
        "data-key": "A",
        "data-id": "allow",
      });
    if (choices) return choices.map(({ id, label }) => allow(visible(label), () => id));
    return [this.#answer, allow("Answer", () => this.#answer.value)];
  }

  #decide(decision, answer) {
    return this.#send("approval.decide", { decision, answer });
  }

  async #send(method, params, done) {
    const comment = this.#comment.value || undefined;
    const approval = await this.#app.bridge.call(method, {
      approvalId: this.approval.approvalId,
      comment,
      ...params,
    });
    this.show(approval);
    toast(
      done ??
        (approval.status === "pending"
          ? "Your vote is in. It needs one more."
          : capital(approval.status)),
    );
    this.#options.onChange?.();
  }
}
