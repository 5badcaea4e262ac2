// Figures as people read them. The API's own values are never rounded; these are for display.

const LOCALE = "en";
const NONE = "–";
const UNITS = [
  ["day", 86_400],
  ["hour", 3_600],
  ["minute", 60],
];

/** Four significant digits, but every digit before the point. */
export function number(value, digits = 4) {
  if (value === null || value === undefined) return NONE;
  const size = Math.abs(value);
  const text =
    size !== 0 && (size < 1e-4 || size >= 1e12)
      ? value.toExponential(digits - 2)
      : (value + 0).toLocaleString(LOCALE, {
          maximumSignificantDigits: digits,
          maximumFractionDigits: 0,
          roundingPriority: "morePrecision",
        });
  return text.replaceAll("-", "−");
}

export const signed = (value) => (value > 0 ? "+" : "") + number(value);

export function percent(share) {
  if (share === null || share === undefined) return NONE;
  // Rounding must not turn "nearly" into "all" or "none".
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1) return ">99.9%";
  return share.toLocaleString(LOCALE, { style: "percent", maximumFractionDigits: 1 });
}

export const count = (n, noun, plural = `${noun}s`) => `${number(n)} ${n === 1 ? noun : plural}`;

export const seconds = (value) =>
  value < 1 ? `${number(value * 1000, 2)} ms` : `${number(value, 2)} s`;

/** Seconds since 1970 as ISO 8601 in UTC, without the time at midnight. */
export const isoDate = (epoch) =>
  new Date(epoch * 1000).toISOString().slice(0, 19).replace("T00:00:00", "");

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
