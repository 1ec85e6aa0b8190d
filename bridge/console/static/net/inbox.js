// The pending approvals that concern the signed-in user.

import { afterPause } from "../lib/pace.js";

const MOST_PENDING = 1000;

/** Fires `change`, and `arrived` with an approval that has newly come to wait for this user. */
export class Inbox extends EventTarget {
  /** By id, in the order in which they became known. */
  pending = new Map();
  isLoaded = false;
  #bridge;
  #announce = afterPause(() => this.dispatchEvent(new Event("change")), 0);

  constructor(bridge, signal) {
    super();
    this.#bridge = bridge;
    bridge.onNotification("approval.update", signal, (approval) => this.#take(approval));
    // The connection is lost or closing if this fails, and the next one tries again.
    bridge.whenOpen(signal, () => this.#join().catch(() => {}));
  }

  isMine = ({ status, deciders }) =>
    status === "pending" && deciders.includes(this.#bridge.me.name);

  /** Those that wait for this user's decision. */
  get mine() {
    return [...this.pending.values()].filter(this.isMine);
  }

  // A subscription says nothing of what was settled before it began, so the list drops those.
  async #join() {
    await this.#bridge.call("approval.subscribe");
    const known = [...this.pending.keys()];
    const { approvals } = await this.#bridge.call("approval.list", { limit: MOST_PENDING });
    const current = new Set(approvals.map(({ approvalId }) => approvalId));
    for (const id of known) if (!current.has(id)) this.pending.delete(id);
    this.isLoaded = true;
    this.#announce();
  }

  #take(approval) {
    const { approvalId, status, requester } = approval;
    const before = this.pending.get(approvalId);
    const concerns =
      this.isMine(approval) || (status === "pending" && requester === this.#bridge.me.name);
    if (concerns) this.pending.set(approvalId, approval);
    else this.pending.delete(approvalId);
    if (this.isLoaded && this.isMine(approval) && !(before && this.isMine(before))) {
      this.dispatchEvent(new CustomEvent("arrived", { detail: approval }));
    }
    this.#announce();
  }
}
