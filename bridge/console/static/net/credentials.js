// The token: getting one, checking it and keeping it. It never goes into an address.

import { stored } from "../lib/preferences.js";

const PATIENCE_MS = 15_000;
const TOKEN_CHARACTERS = /^[!#$%&'*+.^_`|~\w-]+$/;

/** `{token, tokenId}`. The id is known only for a token that came from a link. */
export const credentials = stored("credentials");

/** For signing in or out in another tab. */
export function onCredentialsChange(listener) {
  addEventListener("storage", ({ key }) => key === credentials.key && listener());
}

export const signInCode = (link) => /#\/sign-in\/([\w-]+)/.exec(link)?.[1];

async function request(path, options) {
  try {
    return await fetch(path, { cache: "no-store", ...options });
  } catch {
    throw new Error("The bridge cannot be reached.");
  }
}

export const fetchAs = (token, path, signal) =>
  request(path, { headers: { authorization: `Bearer ${token}` }, signal });

/** Why an HTTP request failed, in the bridge's words if the answer is the bridge's. */
export async function failureOf(response) {
  const body = await response.json().catch(() => null);
  return new Error(body?.error?.message ?? `The bridge answered with status ${response.status}.`);
}

export const ping = (token) => fetchAs(token, "api/ping", AbortSignal.timeout(PATIENCE_MS));

/** Trade a link's code for a token, and keep that. */
export async function redeem(code) {
  const response = await request("api/sign-in", { method: "POST", body: JSON.stringify({ code }) });
  if (response.status === 401) throw new Error("That link has been used, or has expired.");
  if (!response.ok) throw await failureOf(response);
  const { token, tokenId } = await response.json();
  credentials.set({ token, tokenId });
}

/** Keep a typed token, if the bridge accepts it. */
export async function adopt(token) {
  if (!TOKEN_CHARACTERS.test(token)) {
    throw new Error("A browser cannot send a token with these characters. Use a sign-in link.");
  }
  const response = await ping(token);
  if (response.status === 401) throw new Error("That token is not valid.");
  if (!response.ok) throw await failureOf(response);
  credentials.set({ token });
}
