// Times are seconds since 1970, and are shown in the site's zone, whatever the browser's is.

export const ZONE = document.body.dataset.zone || "UTC";

const DAY_S = 86400;
// A zone may be a fixed offset, such as UTC+05:30, which not every browser's Intl takes.
const FIXED = /^UTC([+-]\d\d:\d\d)$/.exec(ZONE);
const FIXED_S = FIXED ? -Date.parse(`1970-01-01T00:00:00${FIXED[1]}`) / 1000 : 0;
const two = "2-digit";
const wall = new Intl.DateTimeFormat("en", {
  timeZone: FIXED ? "UTC" : ZONE,
  hourCycle: "h23", year: "numeric", month: two, day: two, hour: two, minute: two, second: two,
});

/** The site's clock, as 2026-10-25T02:30:00. */
export function local(time) {
  const parts = wall.formatToParts((Math.floor(time) + FIXED_S) * 1000);
  const part = Object.fromEntries(parts.map(({ type, value }) => [type, value]));
  return `${part.year}-${part.month}-${part.day}T${part.hour}:${part.minute}:${part.second}`;
}

export const offsetSeconds = (time) => Date.parse(`${local(time)}Z`) / 1000 - Math.floor(time);

export function offset(time) {
  const seconds = offsetSeconds(time);
  return (seconds < 0 ? "-" : "+") + new Date(Math.abs(seconds) * 1000).toISOString().slice(11, 16);
}

export const iso = (time) => local(time) + offset(time);
export const shown = (time) => local(time).replace("T", " ");
export const shownWithOffset = (time) => `${shown(time)} ${offset(time)}`;

/** The moments at which the site's clock shows `text`: two in the hour that autumn repeats, the earlier first. */
export function moments(text) {
  const asUtc = Date.parse(`${text}Z`) / 1000;
  const candidates = [asUtc - DAY_S, asUtc + DAY_S].map((near) => asUtc - offsetSeconds(near));
  const exact = candidates.filter((time) => time + offsetSeconds(time) === asUtc);
  return exact.length ? exact : candidates.slice(0, 1);
}

export function duration(seconds) {
  const [length, unit] = [[DAY_S, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds % size === 0);
  return `${seconds / length} ${unit}`;
}
