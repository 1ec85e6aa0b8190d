// Line icons on a grid of 24. Each is decoration beside words that say the same.

const SVG = "http://www.w3.org/2000/svg";
const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const SHEET = "M14 3H7a2 2 0 0 0-2 2v14a2 2 0 0 0 2 2h10a2 2 0 0 0 2-2V8zM14 3v5h5";
const PATHS = {
  sessions: "M6 4h12a2 2 0 0 1 2 2v9a2 2 0 0 1-2 2H9l-5 4V6a2 2 0 0 1 2-2zM8 9h8M8 12.5h5",
  approvals: "M12 3l8 3v6c0 4.5-3.5 7.5-8 9-4.5-1.5-8-4.5-8-9V6zM9 12l2 2 4-4",
  schedules: `${RING}M12 7v5l3 2`,
  status: "M3 12h4l3-8 4 16 3-8h4",
  users:
    "M9 4a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM2.5 20c0-7 13-7 13 0M16 4.5c3.5 1 3.5 5 0 6M18.5 15c2 1 3 2.5 3 5",
  account: `${RING}M12 7a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM6.5 19c1.5-4 9.5-4 11 0`,
  keyboard:
    "M4 6h16a1 1 0 0 1 1 1v10a1 1 0 0 1-1 1H4a1 1 0 0 1-1-1V7a1 1 0 0 1 1-1zM7 10h.1M12 10h.1M17 10h.1M8 14h8",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM16 16l5 5",
  plus: "M12 5v14M5 12h14",
  check: "M5 12.5l4.5 4.5L19 7.5",
  cross: "M6 6l12 12M18 6L6 18",
  back: "M15 5l-7 7 7 7",
  up: "M12 19V5M6 11l6-6 6 6",
  down: "M12 5v14M6 13l6 6 6-6",
  stop: "M7 5h10a2 2 0 0 1 2 2v10a2 2 0 0 1-2 2H7a2 2 0 0 1-2-2V7a2 2 0 0 1 2-2z",
  play: "M7 5l12 7-12 7z",
  pause: "M8 5v14M16 5v14",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  download: "M12 4v11M7 10l5 5 5-5M5 20h14",
  info: `${RING}M12 11v5M12 8h.01`,
  alert: "M12 4l9 16H3zM12 10v4M12 17h.01",
  ring: RING,
  half: `${RING}M12 10a2 2 0 1 0 0 4 2 2 0 0 0 0-4z`,
  done: `${RING}M8.5 12l2.5 2.5 4.5-5`,
  read: SHEET,
  edit: "M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  delete: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  move: "M4 12h16M14 6l6 6-6 6",
  execute: "M5 7l5 5-5 5M12 18h7",
  think: "M9 17c0-3-3-3.5-3-8a6 6 0 0 1 12 0c0 4.5-3 5-3 8zM10 21h4",
  fetch: `${RING}M3 12h18M12 3c-5 5-5 13 0 18M12 3c5 5 5 13 0 18`,
  other: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
};

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon");
  svg
    .appendChild(document.createElementNS(SVG, "path"))
    .setAttribute("d", PATHS[name] ?? PATHS.other);
  return svg;
}
