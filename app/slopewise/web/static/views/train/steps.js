// Feature steps. Menus add the usual ones, and the JSON that they write can be edited directly.

import { fill, h } from "../../lib/dom.js";
import { isClock, isoDate, secondsIn, shorten, writerOf } from "../../lib/format.js";
import { TYPES } from "../../lib/reading.js";
import { withPoints } from "../../lib/steps.js";
import { choice, field, numberIn, numberInput } from "../../ui/fields.js";

// The end of the year 9999.
const LAST_SECOND = 253_402_300_799;

// `columns` is the fewest and the most that a step's menus offer; `amount` is its one setting.
const STEPS = [
  { op: "bin", label: "Bins", columns: [1, 1], amount: ["bins", "Number of bins", 10] },
  { op: "cross", label: "Cross", columns: [2, 3], types: TYPES },
  { op: "polynomial", label: "Polynomial", columns: [1, 3], amount: ["degree", "Degree", 2] },
  { op: "log", label: "Logarithm", columns: [1, 1] },
  { op: "log1p", label: "Logarithm of 1 + x", columns: [1, 1] },
  { op: "sqrt", label: "Square root", columns: [1, 1] },
  { op: "product", label: "Product", columns: [2, 3] },
  { op: "ratio", label: "Ratio", columns: [2, 2] },
  { op: "clip", label: "Clip", columns: [1, 1] },
  {
    op: "trend",
    label: "Trend",
    columns: [1, 1],
    types: ["datetime"],
    amount: ["days", "Days ahead", 0],
  },
  { op: "season", label: "Season", columns: [1, 1], types: ["datetime"] },
  { op: "words", label: "Words", columns: [1, 1], types: ["category"] },
];

/**
 * `start` is a list of steps, or the text of a draft. A step counts from the moment that it is
 * chosen in the menus; adding it only makes room for the next.
 */
export function stepsEditor(columns, start) {
  const text = h("textarea", { spellcheck: "false", wrap: "off", placeholder: "No steps yet." });
  const write = (value) => {
    text.value = value;
    text.rows = Math.min(Math.max(value.split("\n").length, 2), 10);
  };
  const next = adder(columns, () => {
    write(typed());
    next.clear();
    text.dispatchEvent(new Event("input", { bubbles: true }));
  });
  const typed = () =>
    [text.value.trim(), next.read() && JSON.stringify(next.read())].filter(Boolean).join("\n");
  const read = () => {
    try {
      text.setCustomValidity("");
      return typed()
        .split("\n")
        .filter((line) => line.trim())
        .map((line) => withPoints(parseStep(line), columns, asSeconds));
    } catch (error) {
      text.setCustomValidity(`Each line must be one step in JSON. ${error.message}`);
      return [];
    }
  };
  const line = (step) => JSON.stringify(withPoints(withoutDefaults(step), columns, asTime));
  write(typeof start === "string" ? start : start.map(line).join("\n"));
  const hint = [
    "One on each line. Edit or delete them freely.",
    columns.some(isTime) && ' Write times in quotes, as "14:30", "1:05:00" or "2024-03-01".',
  ];
  const list = field("Steps, in order", text, hint);
  return { element: h("div.stack", next.element, list), typed, read };
}

const isTime = (kind) => isClock(kind) || kind.type === "datetime";

/** A point stays in seconds where writing it as a time would move it. */
function asTime(point, kind) {
  if (typeof point !== "number" || !isTime(kind) || Math.abs(point) > LAST_SECOND) return point;
  const text = isClock(kind) ? writerOf(kind)(point) : isoDate(point);
  return asSeconds(text, kind) === point ? text : point;
}

/** Text that is no time is sent as it is, for the service to refuse. */
function asSeconds(point, kind) {
  if (typeof point !== "string") return point;
  if (isClock(kind) && /^-?\d+(:[0-5]\d){1,2}(\.\d+)?$/.test(point)) return secondsIn(point);
  const moment = Date.parse(point.includes("T") ? `${point}Z` : `${point}T00:00Z`) / 1_000;
  return kind.type === "datetime" && isoDate(moment || 0).startsWith(point) ? moment : point;
}

function parseStep(line) {
  try {
    const step = JSON.parse(line);
    if (typeof step?.op === "string") return step;
  } catch {
    // The parser's own message is for programmers.
  }
  throw new Error(`“${shorten(line, 40)}” is not one. The Step menu writes them for you.`);
}

function adder(columns, add) {
  const kind = choice([[null, "Choose…"], ...STEPS.map((step) => [step, step.label])], null);
  const rest = h("div.contents");
  let chosen = null;
  kind.element.oninput = () => {
    chosen = kind.read() && operands(kind.read(), columns, add);
    fill(rest, chosen?.fields);
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.target.localName !== "input") return;
    event.preventDefault();
    add();
  };
  return {
    element: h("div.fields.bottom", { onkeydown }, field("Step", kind.element), rest),
    read: () => chosen?.read(),
    clear() {
      kind.element.focus();
      kind.element.selectedIndex = 0;
      kind.element.oninput();
    },
  };
}

function operands({ op, columns: [fewest, most], amount, types = ["number"] }, columns, add) {
  const names = columns.filter(({ type }) => types.includes(type)).map(({ name }) => [name, name]);
  if (names.length < fewest)
    return { fields: h("small", "This table has too few suitable columns."), read: () => null };
  const menu = (_, i) =>
    i < fewest ? choice(names, names[i][0]) : choice([[null, "Nothing"], ...names], null);
  const menus = Array.from({ length: most }, menu);
  const [key, label, usual] = amount ?? [];
  const box = numberInput(usual, { step: 1 });
  const read = () => {
    const chosen = menus.map(({ read }) => read()).filter((name) => name !== null);
    return {
      op,
      ...(most === 1 ? { column: chosen[0] } : { columns: chosen }),
      ...(key && { [key]: numberIn(box) }),
    };
  };
  const fields = [
    menus.map(({ element }, i) => field(["Of", "With", "And with"][i], element)),
    key && field(label, box),
    h("div", h("button", { type: "button", onclick: add }, "Add step")),
  ];
  return { fields, read };
}

/** The service returns steps with every default filled in, which hides what matters. */
export function withoutDefaults({ op, column, columns, gain, ...rest }) {
  const defaults = {
    penalty_factor: 1,
    smoothing: 0,
    // A logarithm or a root keeps its number unless it says otherwise, and a bin does not.
    keep: op !== "bin",
    interactions_only: false,
    strategy: "quantile",
    edges: {},
  };
  const matters = ([key, value]) =>
    value !== null &&
    value !== undefined &&
    JSON.stringify(value) !== JSON.stringify(defaults[key]);
  return Object.fromEntries(Object.entries({ op, column, columns, ...rest }).filter(matters));
}
