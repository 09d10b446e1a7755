// Numbers, times and durations as people read them, in the browser's locale and time zone.

const DAY = 86_400_000;
const dates = (options) => new Intl.DateTimeFormat(undefined, options);
const HOURS = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const CLOCK = dates(HOURS);
const SECONDS = dates({ ...HOURS, second: "2-digit" });
const DATE = dates({ month: "short", day: "numeric" });
const FULL = dates({ dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });
const NUMBER = new Intl.NumberFormat();
const TENTHS = new Intl.NumberFormat(undefined, { minimumFractionDigits: 1, maximumFractionDigits: 1 });
const COMPACT = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });
const DOLLARS = new Intl.NumberFormat(undefined, {
  style: "currency",
  currency: "USD",
  maximumFractionDigits: 4,
});

let skew = 0;

/** The gateway's time, so that a browser whose clock is wrong still shows true ages. */
export const now = () => Date.now() + skew;

export function setClock(httpDate) {
  const difference = Date.parse(httpDate) - Date.now();
  skew = Math.abs(difference) > 5000 ? difference : 0; // the header has whole seconds, and took time to arrive
}

export const millis = (time) => new Date(time).getTime();
export const number = (count) => NUMBER.format(count);
export const compact = (count) => COMPACT.format(count);
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const dollars = (amount) => DOLLARS.format(amount);
export const clock = (time) => CLOCK.format(millis(time));
export const date = (time) => DATE.format(millis(time));
export const full = (time) => FULL.format(millis(time));
export const secondsBetween = (start, end) =>
  Math.max(0, ((end ? millis(end) : now()) - millis(start)) / 1000);

const today = (time) => new Date(time).toDateString() === new Date(now()).toDateString();
export const dayAndClock = (time) => (today(time) ? clock(time) : `${date(time)}, ${clock(time)}`);
export const instant = (time) => (today(time) ? "" : `${date(time)}, `) + SECONDS.format(millis(time));

/** As a `datetime-local` field takes it. */
export function localInput(time) {
  const at = new Date(time);
  return isNaN(at) ? "" : new Date(at - at.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/** Input and output together, or null where neither is known. */
export function tokens(usage) {
  const known = [usage?.input_tokens, usage?.output_tokens].filter((count) => typeof count === "number");
  return known.length ? known.reduce((sum, count) => sum + count) : null;
}

/** Never rounds to all or nothing unless it is so. */
export function percent(part, whole) {
  if (!whole) return "–";
  if (part === 0 || part === whole) return `${(100 * part) / whole}%`;
  return `${TENTHS.format(Math.min(99.9, Math.max(0.1, (100 * part) / whole)))}%`;
}

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];

/** The two largest units: "340ms", "4.2s", "3m 20s", "5h". */
export function duration(seconds) {
  if (seconds === 0) return "0s";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 10) return `${number(Math.round(seconds * 10) / 10)}s`;
  const whole = Math.round(seconds);
  const first = UNITS.findIndex(([, size]) => whole >= size);
  const [[large, largeSize], [small, smallSize] = []] = UNITS.slice(first);
  const rest = Math.floor((whole % largeSize) / smallSize);
  return `${Math.floor(whole / largeSize)}${large}${rest ? ` ${rest}${small}` : ""}`;
}

export function ago(time) {
  const age = now() - millis(time);
  if (age < 5000) return "just now";
  if (age >= 7 * DAY) return date(time);
  const [unit, size] = UNITS.find(([, seconds]) => age >= seconds * 1000);
  return `${Math.floor(age / size / 1000)}${unit} ago`;
}
