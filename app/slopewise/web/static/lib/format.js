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
  const isExtreme = size !== 0 && (size < 1e-4 || size >= 1e12);
  const text = isExtreme
    ? Number(value.toPrecision(digits)).toExponential()
    : formatters[digits].format(value);
  return text.replaceAll("-", "−");
}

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

/** A change by a share, such as "+2.5%". */
export const signedPercent = (share) =>
  share
    .toLocaleString(LOCALE, {
      style: "percent",
      minimumFractionDigits: 1,
      signDisplay: "exceptZero",
    })
    .replace("-", "−");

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

/** Seconds since midnight as a clock shows them. */
const clockTime = (value) => duration(Math.round(value)).padStart(8, "0").replace(/:00$/, "");

export const isClock = (column) => Boolean(column.time_of_day || column.duration);

/** The function that writes a column's numbers as people do. */
export function writerOf(column) {
  if (column.type === "datetime") return (value) => isoDate(value).slice(0, 10);
  return column.time_of_day ? clockTime : column.duration ? duration : (value) => number(value);
}

/** The writer for a difference of a column's numbers, which for a clock is a duration. */
export const changeWriterOf = (column) => (value) => {
  if (value === null || !isClock(column)) return number(value);
  return Math.abs(value) < 60 ? `${number(value, 3)} s` : duration(Math.round(value));
};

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
