// Form controls, each with a label.

import { h } from "../lib/dom.js";

let lastId = 0;
export const uniqueId = () => `control-${++lastId}`;

export function field(label, control, hint) {
  const id = (control.id = uniqueId());
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  return h(
    "div.field",
    h("label", { for: id }, label),
    control,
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

/** A place to drop a file, which also opens the file chooser by click or keyboard. */
export function dropZone(title, hint, onFile) {
  const take = ([file]) => file && onFile(file);
  const onchange = () => {
    take(input.files);
    input.value = "";
  };
  const input = h("input.unseen", { type: "file", onchange });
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
  const all = isKnown ? pairs : [...pairs, [chosen, JSON.stringify(chosen)]];
  const selected = all.findIndex(([value]) => value === chosen);
  const element = select(
    all.map(([, label], index) => [index, label]),
    selected,
  );
  return { element, read: () => all[element.selectedIndex][0] };
}
