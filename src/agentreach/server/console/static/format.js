import { language } from "./language.js";

const NONE = "–";
const number = (value, options) => (value == null ? NONE : value.toLocaleString(language(), options));

export const count = (value) => number(value, value >= 1e5 ? { notation: "compact", maximumSignificantDigits: 3 } : {});
export const fixed = (value) => number(value, { minimumFractionDigits: 2, maximumFractionDigits: 2 });

/** Only all is 100%, and only none is 0%. */
export function percent(share) {
  const shown = share > 0 && share < 1 ? Math.min(Math.max(share, 0.001), 0.999) : share;
  return number(shown, { style: "percent", maximumFractionDigits: 1 });
}

export function duration(milliseconds) {
  if (milliseconds == null) return NONE;
  const units = [
    [1000, "s"],
    [1, "ms"],
    [0.001, "µs"],
  ];
  const [size, unit] = units.find(([size]) => milliseconds >= size) ?? units[milliseconds ? 2 : 1];
  return `${number(milliseconds / size, { maximumSignificantDigits: 3 })} ${unit}`;
}

const date = (moment, options) => new Date(moment).toLocaleString(language(), { hourCycle: "h23", ...options });

export const day = (moment) => date(moment, { month: "short", day: "numeric" });
export const hour = (moment) => date(moment, { hour: "2-digit", minute: "2-digit" });

/** The reader's time zone, as an offset such as "GMT+5:30". */
export const zone = (moment = Date.now()) =>
  new Intl.DateTimeFormat("en", { timeZoneName: "shortOffset" }).formatToParts(new Date(moment)).at(-1).value;

/** A moment in the reader's zone, which is named, so that two readers can compare what they see. */
export function time(moment) {
  const year = new Date(moment).getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit" };
  return `${date(moment, { year, month: "short", day: "numeric", ...clock })} ${zone(moment)}`;
}
