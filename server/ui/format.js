// Numbers and phrases as people read them. What is not known is a dash, and never a zero.

const UNKNOWN = "–";
const whole = new Intl.NumberFormat("en");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (value) => (value == null ? UNKNOWN : whole.format(Math.round(value)));
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const clock = (ms) => new Date(ms).toLocaleTimeString("en-GB");

// The API's phrases begin in lower case and have no full stop.
export const sentence = (phrase) => phrase.replace(/^[a-z]/, (first) => first.toUpperCase()).replace(/[^.]$/, "$&.");

export function compact(value) {
  if (value == null) return UNKNOWN;
  return brief.format(value < 10 ? Math.round(value * 10) / 10 : Math.round(value));
}

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; bytes >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit && bytes < 10 ? 1 : 0)} ${units[unit]}`;
}

export function duration(ms) {
  if (ms == null) return UNKNOWN;
  if (ms < 1000) return `${Math.round(ms)}ms`;
  const s = Math.floor(ms / 1000);
  const parts = [[s / 86400, "d"], [(s / 3600) % 24, "h"], [(s / 60) % 60, "m"], [s % 60, "s"]];
  const first = parts.findIndex(([value]) => value >= 1);
  const shown = parts.slice(first, first + 2).filter(([value]) => value >= 1);
  return shown.map(([value, unit]) => Math.floor(value) + unit).join(" ");
}

// The age of a queue's oldest message, which its owner looks up once a second.
export function oldest({ depth, oldest_age }) {
  if (!depth) return UNKNOWN;
  return oldest_age < 1 ? "<1s" : duration(1000 * oldest_age);
}
