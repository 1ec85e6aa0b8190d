// Start-up: sign in if need be, then run the console until its token stops working.

import { applyTheme } from "./lib/preferences.js";
import { keepTimesFresh } from "./lib/time.js";
import { Connection } from "./net/connection.js";
import { credentials, onCredentialsChange, redeem, signInCode } from "./net/credentials.js";
import { shell } from "./shell.js";
import { signInView } from "./views/sign-in.js";

const root = document.getElementById("app");
let running = new AbortController();

/** Start afresh with whatever token is stored now. `problem` says why there may be none. */
function start(problem = "") {
  running.abort();
  running = new AbortController();
  const { signal } = running;
  const token = credentials.get()?.token;
  if (!token) {
    document.title = "Sign in · acp-bridge";
    root.replaceChildren(signInView(problem, start));
    root.querySelector("input").focus();
    return;
  }
  const signOut = (why) => {
    credentials.set(null);
    start(why);
  };
  const bridge = new Connection(token, signal);
  bridge.addEventListener("refused", () =>
    signOut("Your token is no longer valid. Sign in again."),
  );
  root.replaceChildren(shell({ bridge, signal, signOut }));
}

/** The code leaves the address and the history before it is sent anywhere. */
async function followLink(code, destination) {
  running.abort();
  history.replaceState(null, "", destination || "#/sessions");
  try {
    await redeem(code);
    start();
  } catch (error) {
    start(error.message);
  }
}

addEventListener("hashchange", ({ oldURL }) => {
  const code = signInCode(location.hash);
  if (code) followLink(code, new URL(oldURL).hash);
});
onCredentialsChange(() => start());
applyTheme();
keepTimesFresh();
const code = signInCode(location.hash);
if (code) followLink(code);
else start();
