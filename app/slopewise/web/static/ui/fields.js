// Form controls, each with a label.

import { h } from "../lib/dom.js";

const MOST_LEVELS_TO_SCAN = 20;
// A field that starts with more characters than this gets two columns, or they would be cut off.
const MOST_IN_A_COLUMN = 12;

let lastId = 0;
export const uniqueId = () => `control-${++lastId}`;

/** `around` is the element that holds the control, if there is more to it. */
export function field(label, control, hint, around = control) {
  const id = (control.id = uniqueId());
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  const shown = control.selectedOptions?.[0]?.text ?? control.value;
  return h(
    shown.length > MOST_IN_A_COLUMN && !control.rows ? "div.field.double" : "div.field",
    h("label", { for: id }, label),
    around,
    hint && h("small", { id: `${id}-hint` }, hint),
  );
}

/** Each choice is a value, or a `[value, label]` pair. */
export function select(choices, chosen, attributes = {}) {
  const options = choices.map((choice) => {
    const [value, label] = Array.isArray(choice) ? choice : [choice, choice];
    return h("option", { value, selected: value === chosen }, label);
  });
  return h("select", attributes, options);
}

export const numberInput = (value, attributes = {}) =>
  h("input", { type: "number", step: "any", value, ...attributes });

/** A number input's value, or undefined when it is blank. */
export const numberIn = (input) => (input.value === "" ? undefined : input.valueAsNumber);

export const checkbox = (checked, attributes = {}) =>
  h("input", { type: "checkbox", checked, ...attributes });

export const labelled = (box, ...label) => h("label.check", box, h("span", label));

/** A place to drop files, which also opens the file chooser by click or keyboard. */
export function dropZone(title, hint, onFiles) {
  const take = (files) => files.length > 0 && onFiles([...files]);
  const onchange = () => {
    take(input.files);
    input.value = "";
  };
  const input = h("input.unseen", { type: "file", multiple: true, onchange });
  const hover = (isOver) => (event) => {
    event.preventDefault();
    zone.classList.toggle("over", isOver);
  };
  const zone = h(
    "label.drop",
    { ondragover: hover(true), ondragleave: hover(false), ondrop: hover(false) },
    input,
    h("strong", title),
    h("small", hint),
  );
  zone.addEventListener("drop", (event) => take(event.dataTransfer.files));
  return zone;
}

/** A menu of `[value, label]` pairs whose values keep their type. Any other `chosen` is added. */
export function choice(pairs, chosen) {
  const isKnown = pairs.some(([value]) => value === chosen);
  const all = isKnown
    ? pairs
    : [...pairs, [chosen, typeof chosen === "string" ? chosen : JSON.stringify(chosen)]];
  const selected = all.findIndex(([value]) => value === chosen);
  const element = select(
    all.map(([, label], index) => [index, label]),
    selected,
  );
  return { element, read: () => all[element.selectedIndex][0] };
}

/** A box that takes any text, with a menu of the known `levels` at its edge. */
export function levelInput(name, levels, value) {
  const suggestions =
    levels.length > MOST_LEVELS_TO_SCAN &&
    h(
      "datalist",
      { id: uniqueId() },
      levels.map((value) => h("option", { value })),
    );
  const input = h("input", {
    value,
    placeholder: "(missing)",
    autocomplete: "off",
    list: suggestions && suggestions.id,
  });
  const menu = select([...levels, ["", "(missing)"]], null, {
    "aria-label": `Known values of ${name}`,
    oninput: () => (input.value = menu.value),
    onfocus: () => (menu.value = input.value),
  });
  return { input, element: h("span.combo", input, menu, suggestions) };
}

export const searchInput = (label, oninput) =>
  h("input", { type: "search", placeholder: label, "aria-label": label, oninput });

/** Whether `text` holds every word of a search. */
export const matches = (text, search) =>
  search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.toLowerCase().includes(word));
