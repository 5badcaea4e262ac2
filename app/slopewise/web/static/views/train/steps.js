// Feature steps. Menus add the usual ones, and the JSON that they write can be edited directly.

import { fill, h } from "../../lib/dom.js";
import { choice, field, numberIn, numberInput } from "../../ui/fields.js";

// `columns` is the fewest and the most that a step's menus offer; `amount` is its one setting.
const STEPS = [
  { op: "bin", label: "Bins", columns: [1, 1], amount: ["bins", "Number of bins", 10] },
  { op: "cross", label: "Cross", columns: [2, 3], takesCategories: true },
  { op: "polynomial", label: "Polynomial", columns: [1, 3], amount: ["degree", "Degree", 2] },
  { op: "log", label: "Logarithm", columns: [1, 1] },
  { op: "log1p", label: "Logarithm of 1 + x", columns: [1, 1] },
  { op: "sqrt", label: "Square root", columns: [1, 1] },
  { op: "product", label: "Product", columns: [2, 3] },
  { op: "ratio", label: "Ratio", columns: [2, 2] },
  { op: "clip", label: "Clip", columns: [1, 1] },
];

export function stepsEditor(columns, start) {
  let steps = start.map(withoutDefaults);
  const text = h("textarea", { spellcheck: "false", wrap: "off", placeholder: "No steps yet." });
  const write = () => {
    text.value = steps.map((step) => JSON.stringify(step)).join("\n");
    text.rows = Math.min(Math.max(steps.length, 2), 10);
  };
  text.oninput = () => {
    try {
      steps = text.value
        .split("\n")
        .filter((line) => line.trim())
        .map((line) => JSON.parse(line));
      text.setCustomValidity("");
    } catch (error) {
      text.setCustomValidity(`Each line must be one step in JSON. ${error.message}`);
    }
  };
  const add = (step) => {
    if (!text.reportValidity()) return;
    steps.push(step);
    write();
    text.dispatchEvent(new Event("input", { bubbles: true }));
  };
  write();
  const list = field("Steps, in order", text, "One on each line. Edit or delete them freely.");
  return { element: h("div.stack", adder(columns, add), list), read: () => steps };
}

function adder(columns, add) {
  const kind = choice(
    STEPS.map((step) => [step, step.label]),
    STEPS[0],
  );
  const rest = h("div.contents");
  kind.element.onchange = () => fill(rest, operands(kind.read(), columns, add));
  kind.element.onchange();
  return h("div.fields.bottom", field("Step", kind.element), rest);
}

function operands({ op, columns: [fewest, most], amount, takesCategories }, columns, add) {
  const names = columns
    .filter(({ type }) => takesCategories || type === "number")
    .map(({ name }) => [name, name]);
  if (names.length < fewest) return h("small", "This table has too few suitable columns.");
  const menu = (_, i) =>
    i < fewest ? choice(names, names[i][0]) : choice([[null, "Nothing"], ...names], null);
  const menus = Array.from({ length: most }, menu);
  const [key, label, usual] = amount ?? [];
  const box = numberInput(usual, { step: 1 });
  const onclick = () => {
    const chosen = menus.map(({ read }) => read()).filter((name) => name !== null);
    add({
      op,
      ...(most === 1 ? { column: chosen[0] } : { columns: chosen }),
      ...(key && { [key]: numberIn(box) }),
    });
  };
  return [
    menus.map(({ element }, i) => field(["Of", "With", "And with"][i], element)),
    key && field(label, box),
    h("div", h("button", { type: "button", onclick }, "Add step")),
  ];
}

/** The service returns steps with every default filled in, which hides what matters. */
function withoutDefaults({ op, column, columns, gain, ...rest }) {
  const defaults = {
    penalty_factor: 1,
    smoothing: 0,
    keep: false,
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
