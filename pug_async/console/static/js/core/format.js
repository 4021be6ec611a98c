// Numbers and times as people read them, in the browser's locale and time zone.

const numbers = (options) => new Intl.NumberFormat(undefined, options).format;
/** The API gives a time as RFC 3339 text or as Unix seconds. */
const toDate = (time) => new Date(typeof time === "number" ? time * 1000 : time);
const times = (options) => {
  const { format } = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  return (time) => format(toDate(time));
};
const DAY = { month: "short", day: "numeric" };
const MINUTE = { hour: "2-digit", minute: "2-digit" };
const SECOND = { ...MINUTE, second: "2-digit" };

export const count = numbers({ maximumFractionDigits: 0 });
export const compact = numbers({ notation: "compact", maximumFractionDigits: 1 });
export const percent = numbers({ style: "percent", maximumFractionDigits: 1 });
export const rate = (value) => (value < 100 ? compact(value) : count(value));
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const utcDay = times({ ...DAY, timeZone: "UTC" });
export const dayAndMinute = times({ ...DAY, ...MINUTE });
export const minute = times(MINUTE);
export const second = times(SECOND);
export const fullTime = times({ year: "numeric", ...DAY, ...SECOND, fractionalSecondDigits: 3 });
const date = times({ year: "numeric", ...DAY });

/** As short as it can be: the time for today, with the day for this year, else the date. */
export function shortTime(time) {
  const [then, now] = [toDate(time), new Date()];
  if (then.toDateString() === now.toDateString()) return second(then);
  return then.getFullYear() === now.getFullYear() ? dayAndMinute(then) : date(then);
}

export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  if (whole < 86400) return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
  return `${Math.floor(whole / 86400)}d ${Math.floor((whole % 86400) / 3600)}h`;
}

/** Any JSON value on one line. */
export const oneLine = (value) => (typeof value === "string" ? value : JSON.stringify(value));
