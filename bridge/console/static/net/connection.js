// JSON-RPC on the bridge's WebSocket, which comes back by itself after a drop.

import { every } from "../lib/pace.js";
import { fetchAs, ping } from "./credentials.js";

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 5000;
// A socket can die with no close, as when a phone changes networks. Silence gives that away.
const HEARTBEAT_MS = 15_000;

export class RpcError extends Error {
  constructor({ message, data }) {
    super(message);
    this.code = data?.code;
  }
}

const offline = () =>
  new RpcError({ message: "The bridge cannot be reached.", data: { code: "OFFLINE" } });

/** Fires `open`, `lost`, `refused` (the token; this is final), and each notification by its method. */
export class Connection extends EventTarget {
  /** The signed-in user, from the first `open` on. */
  me = null;
  isOpen = false;
  #token;
  #signal;
  #socket = null;
  #calls = new Map();
  #lastId = 0;
  #failures = 0;
  #retry;
  #heard = true;

  constructor(token, signal) {
    super();
    this.#token = token;
    this.#signal = signal;
    const hurry = () => !document.hidden && !this.#socket && this.#dial();
    addEventListener("online", hurry, { signal });
    document.addEventListener("visibilitychange", hurry, { signal });
    signal.addEventListener("abort", () => this.#hangUp());
    every(HEARTBEAT_MS, signal, () => this.#checkPulse());
    this.#dial();
  }

  /** Rejects with the code OFFLINE if there is no reply. The call may then have run or not. */
  call(method, params = {}) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return Promise.reject(offline());
    const id = ++this.#lastId;
    this.#socket.send(JSON.stringify({ jsonrpc: "2.0", id, method, params }));
    return new Promise((resolve, reject) => this.#calls.set(id, { resolve, reject }));
  }

  fetch(path) {
    return fetchAs(this.#token, path);
  }

  /** Run `listener` now if connected, and again after each reconnection. */
  whenOpen(signal, listener) {
    this.addEventListener("open", () => listener(), { signal });
    if (this.isOpen) listener();
  }

  onNotification(method, signal, listener) {
    this.addEventListener(method, ({ detail }) => listener(detail), { signal });
  }

  #dial() {
    clearTimeout(this.#retry);
    const url = new URL("acp", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    this.#heard = true;
    this.#socket = Object.assign(new WebSocket(url, ["acp", `bearer.${this.#token}`]), {
      onopen: () => this.#greet(),
      onmessage: ({ data }) => this.#hear(JSON.parse(data)),
      onclose: () => this.#recover(),
    });
  }

  async #greet() {
    try {
      this.me = await this.call("user.me");
    } catch {
      this.#socket?.close();
      return;
    }
    this.#failures = 0;
    this.isOpen = true;
    this.dispatchEvent(new Event("open"));
  }

  #hear({ id, method, params, result, error }) {
    this.#heard = true;
    if (method) {
      this.dispatchEvent(new CustomEvent(method, { detail: params }));
      return;
    }
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    if (error) call?.reject(new RpcError(error));
    else call?.resolve(result);
  }

  #checkPulse() {
    if (!this.#socket) return;
    if (!this.#heard) return this.#recover();
    this.#heard = false;
    this.call("user.me").then(
      (me) => (this.me = me),
      () => {},
    );
  }

  #hangUp() {
    clearTimeout(this.#retry);
    if (this.#socket)
      Object.assign(this.#socket, { onopen: null, onmessage: null, onclose: null }).close();
    this.#socket = null;
    this.isOpen = false;
    for (const call of this.#calls.values()) call.reject(offline());
    this.#calls.clear();
  }

  async #recover() {
    this.#hangUp();
    this.dispatchEvent(new Event("lost"));
    // A browser does not say why a socket failed, but HTTP does.
    const response = await ping(this.#token).catch(() => null);
    if (this.#signal.aborted || this.#socket) return;
    if (response?.status === 401) {
      this.dispatchEvent(new Event("refused"));
      return;
    }
    const delay = Math.min(FIRST_RETRY_MS * 2 ** this.#failures++, LONGEST_RETRY_MS);
    clearTimeout(this.#retry);
    this.#retry = setTimeout(() => this.#dial(), delay * (0.75 + Math.random() / 2));
  }
}
