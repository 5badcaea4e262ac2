// Figures as people read them. The API's own values are never rounded; these are for display.

const LOCALE = "en";
const NONE = "–";
const UNITS = [
  ["day", 86_400],
  ["hour", 3_600],
  ["minute", 60],
];

// Making a formatter costs far more than using one, and a chart labels thousands of points.
const formatters = [];

/**
 * Four significant digits, but every digit before the point. Four digits take no separator,
 * since they are often a year.
 */
export function number(value, digits = 4) {
  if (value === null || value === undefined) return NONE;
  formatters[digits] ??= new Intl.NumberFormat(LOCALE, {
    maximumSignificantDigits: digits,
    maximumFractionDigits: 0,
    roundingPriority: "morePrecision",
    signDisplay: "negative",
    useGrouping: "min2",
  });
  const size = Math.abs(value);
  const isExtreme = size !== 0 && (size < 1e-6 || size >= 1e12);
  const text = isExtreme ? withPowerOfTen(value, digits) : formatters[digits].format(value);
  return text.replace("-", "−");
}

function withPowerOfTen(value, digits) {
  const [lead, power] = Number(value.toPrecision(digits)).toExponential().split(/e\+?/);
  const raised = (sign) => (sign === "-" ? "⁻" : "⁰¹²³⁴⁵⁶⁷⁸⁹"[sign]);
  return power ? `${lead}\u00a0×\u00a010${power.replace(/./g, raised)}` : lead;
}

/** Millions and billions as a chart's axis writes them, such as "922.3M". */
export const compact = (value) =>
  value >= 1e6 && value < 1e12
    ? value.toLocaleString(LOCALE, { notation: "compact", maximumSignificantDigits: 4 })
    : number(value);

/** A score that is usually between 0 and 1, to three places. */
export const score = (value) =>
  value === null || Math.abs(value) >= 10
    ? number(value)
    : value.toFixed(3).replace("-0.000", "0.000").replace("-", "−");

export const signed = (value) => (value > 0 ? "+" : "") + number(value);

/** For a column of figures: each has as many places as the largest needs, so that they line up. */
export function aligned(value, largest, signDisplay = "negative") {
  if (!(largest >= 1e-3 && largest < 1e12)) return number(value);
  const places = Math.max(0, 3 - Math.floor(Math.log10(largest)));
  const style = { minimumFractionDigits: places, maximumFractionDigits: places, signDisplay };
  return value.toLocaleString(LOCALE, style).replace("-", "−");
}

export function percent(share) {
  if (share === null || share === undefined) return NONE;
  // Rounding must not turn "nearly" into "all" or "none".
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1) return ">99.9%";
  return share.toLocaleString(LOCALE, { style: "percent", minimumFractionDigits: 1 });
}

/** A change by a share, such as "+2.5%". A small one gets more places, so that its sign shows. */
export function signedPercent(share) {
  const places = [1, 2, 3].find((each) => Math.abs(share) * 100 >= 0.5 / 10 ** each) ?? 1;
  const style = { style: "percent", minimumFractionDigits: places, signDisplay: "exceptZero" };
  return share.toLocaleString(LOCALE, style).replace("-", "−");
}

export const tally = (n) => (Number.isInteger(n) ? n.toLocaleString(LOCALE) : number(n));

export const count = (n, noun, plural = `${noun}s`) => `${tally(n)} ${n === 1 ? noun : plural}`;

/** "a, b and c", or "a, b, c and 9 more". */
export function listed(items, most = 4, type = "conjunction") {
  const shown =
    items.length > most ? [...items.slice(0, most - 1), `${items.length - most + 1} more`] : items;
  return new Intl.ListFormat("en-GB", { type }).format(shown.map(String));
}

export const seconds = (value) =>
  value < 1 ? `${number(value * 1000, 2)} ms` : `${number(value, 2)} s`;

/** Seconds since 1970 as ISO 8601 in UTC, without the time at midnight. */
export const isoDate = (epoch) =>
  new Date(epoch * 1000).toISOString().slice(0, 19).replace("T00:00:00", "");

/** Seconds as `1:02:03`, with as many hours as it takes. */
export function duration(value) {
  const size = Math.round(Math.abs(value) * 1000) / 1000;
  const padded = (part) => (part < 10 ? "0" : "") + Number(part.toFixed(3));
  const parts = [Math.floor(size / 3600), padded(Math.floor(size / 60) % 60), padded(size % 60)];
  return (value < 0 ? "-" : "") + parts.join(":");
}

/** A time such as `14:30` or `1:02:03` in seconds, with two parts taken as hours and minutes. */
export function secondsIn(text) {
  const [, sign, clock, half] = /^(-?)([\d:.]+) ?([ap])?/i.exec(text);
  const [first, minutes, seconds = 0] = clock.split(":").map(Number);
  const hours = half ? (first % 12) + (half.toLowerCase() === "p" ? 12 : 0) : first;
  return (sign ? -1 : 1) * (hours * 3_600 + minutes * 60 + seconds);
}

/** Seconds since midnight as a clock shows them. */
const clockTime = (value) => duration(Math.round(value)).padStart(8, "0").replace(/:00$/, "");

export const isClock = (column) => Boolean(column.time_of_day || column.duration);

/** The function that writes a column's numbers as people do. */
export function writerOf(column) {
  if (column.type === "datetime") return (value) => isoDate(value).slice(0, 10);
  return column.time_of_day ? clockTime : column.duration ? duration : (value) => number(value);
}

/** The writer for a mean or a prediction, in which a fraction of a second is noise. */
export const meanWriterOf = (column) => (value) =>
  writerOf(column)(isClock(column) && Math.abs(value) >= 60 ? Math.round(value) : value);

/** The writer for a difference of a column's numbers, which for a clock is a duration. */
export const changeWriterOf = (column) => (value) => {
  if (value === null || value === undefined || !isClock(column)) return number(value);
  if (Math.abs(value) < 60) return `${number(value, 3)} s`;
  return duration(Math.round(value)).replace("-", "−");
};

/** Writes an edge or a knot in full, since a row on it must fall on the right side. */
export function edgeText(edge, column) {
  // A datetime's comes as ISO 8601, and a number's may end in noise, such as 58.730000000000004.
  if (isNaN(edge)) return edge.replace("T00:00:00", "");
  if (column.type === "datetime") return isoDate(Number(edge));
  return isClock(column) ? writerOf(column)(Number(edge)) : `${+Number(edge).toPrecision(12)}`;
}

/** A range such as `[18, 25)` or `(-inf, 18)` in words. */
export function rangeText(range, column) {
  const [low, high] = range
    .slice(1, -1)
    .split(", ")
    .map((edge) => !edge.endsWith("inf") && edgeText(edge, column));
  const isMoment = column.time_of_day || column.type === "datetime";
  const [under, onward] = isMoment ? ["before", "or later"] : ["under", "or more"];
  if (!low) return high ? `${under} ${high}` : "any value";
  return high ? `${low} to ${under} ${high}` : `${low} ${onward}`;
}

export const spanOf = (values) => ({ min: Math.min(...values), max: Math.max(...values) });

export const extent = (column) => [column.min, column.max].map(writerOf(column)).join(" to ");

/** A column's range, and the codes such as −9999 that are kept off its line. */
export const rangeOf = (column) =>
  extent(column) +
  (column.codes?.length ? `; code ${listed(column.codes.map((code) => number(code)))}` : "");

export function ago(time) {
  const elapsed = (Date.now() - new Date(time)) / 1000;
  const [unit, size] = UNITS.find(([, size]) => elapsed >= size) ?? [];
  if (!unit) return "just now";
  return new Intl.RelativeTimeFormat(LOCALE).format(-Math.floor(elapsed / size), unit);
}

/** A code such as `not_converged` as "Not converged". */
export const words = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");

export function shorten(text, length = 24) {
  const letters = [...text];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : text;
}
