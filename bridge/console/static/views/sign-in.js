// Signing in. The address stays as it is, so a link leads where it should afterwards.

import { h } from "../lib/dom.js";
import { adopt, redeem, signInCode } from "../net/credentials.js";
import { form } from "../widgets/actions.js";
import { field, input } from "../widgets/fields.js";

export function signInView(problem, done) {
  async function submit({ secret }) {
    const code = signInCode(secret);
    await (code ? redeem(code) : adopt(secret.trim()));
    done();
  }

  const card = form(
    "form.card.stack",
    submit,
    field(
      "Token or sign-in link",
      input("secret", { type: "password", required: true, autocomplete: "current-password" }),
    ),
    h("button.button.primary", "Sign in"),
  );
  card.querySelector(".problem").textContent = problem;
  return h(
    "main.sign-in",
    h("img", { src: "console/icon.svg", alt: "" }),
    h("h1", "Sign in to acp-bridge"),
    card,
    h(
      "p.hint",
      "For a one-time link, run ",
      h("code", "acp-bridge user link"),
      " or ask an admin.",
    ),
  );
}
