// Times on the page. One timer keeps all the relative ones current.

import { h } from "./dom.js";
import { duration } from "./format.js";

const URGENT_SECONDS = 120;
const WORDING = {
  ago: (ahead) => (ahead > -60 ? "just now" : `${duration(-ahead, 1)} ago`),
  until: (ahead) => (ahead < 1 ? "now" : `in ${duration(ahead, ahead < 3600 ? 1 : 2)}`),
  left: (ahead) =>
    ahead < 1 ? "expiring" : `${duration(ahead, ahead < 600 || ahead >= 3600 ? 2 : 1)} left`,
};

/** In the browser's time zone, unless another is named. */
export function dateTime(at, timeZone) {
  const date = new Date(at);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const day = { weekday: "short", day: "numeric", month: "short", year };
  return date.toLocaleString([], { ...day, hour: "2-digit", minute: "2-digit", timeZone });
}

/** The value for an <input type="datetime-local">. */
export function localInput(at) {
  const date = new Date(at);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

function refresh(element) {
  const ahead = (Date.parse(element.dateTime) - Date.now()) / 1000;
  const { wording } = element.dataset;
  const text = WORDING[wording](ahead);
  if (element.textContent !== text) element.textContent = text;
  element.classList.toggle("urgent", wording === "left" && ahead < URGENT_SECONDS);
  return element;
}

function relative(wording) {
  const onpointerenter = ({ target }) => (target.title = dateTime(target.dateTime));
  return (at) => refresh(h("time", { datetime: at, "data-wording": wording, onpointerenter }));
}

export const ago = relative("ago");
export const until = relative("until");
export const timeLeft = relative("left");

export function keepTimesFresh() {
  setInterval(() => document.querySelectorAll("time[data-wording]").forEach(refresh), 1000);
}
