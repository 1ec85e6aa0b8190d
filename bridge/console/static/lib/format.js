// Numbers and words, as people read them.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const SPANS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];

export const compact = (number) => COMPACT.format(number);
export const exact = (number) => number.toLocaleString("en");
export const plural = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const baseName = (path) => path.split("/").findLast(Boolean) ?? path;

export function bytes(count) {
  const power = Math.min(3, Math.floor(Math.log10(count || 1) / 3));
  return `${Number((count / 1000 ** power).toFixed(1))} ${["B", "kB", "MB", "GB"][power]}`;
}

/** Such as "1h 5m", in at most `units` neighbouring units. */
export function duration(seconds, units = 2) {
  const first = SPANS.findIndex(([, size]) => seconds >= size);
  if (first < 0) return "0s";
  const parts = SPANS.slice(first, first + units).map(([unit, size]) => {
    const count = Math.floor(seconds / size);
    seconds -= count * size;
    return count && `${count}${unit}`;
  });
  return parts.filter(Boolean).join(" ");
}
