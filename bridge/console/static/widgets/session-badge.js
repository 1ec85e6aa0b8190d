// A session's state in a word or two.

import { badge } from "./page.js";

export const sessionBadge = ({ status, waitingOn }) =>
  waitingOn === "approval" ? badge("pending", "Needs approval") : badge(status);
