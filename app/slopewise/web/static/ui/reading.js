// Fields for the reading options.

import { h } from "../lib/dom.js";
import { OPTIONS, parseMarkers, writeMarkers } from "../lib/reading.js";
import { isEqual } from "../lib/spec.js";
import { choice, field, numberIn, numberInput } from "./fields.js";

/** Fields that show `readAs` with some `changes`. `read()` gives all that differ from `readAs`. */
export function readingFields(readAs = {}, changes = {}) {
  const applies = ({ formats }) => !formats || !readAs.format || formats.includes(readAs.format);
  const shown = { missing: [], ...readAs };
  const controls = OPTIONS.filter(applies).map((option) => ({
    ...option,
    ...control(option, { ...shown, ...changes }[option.key] ?? null),
  }));
  const changed = () => controls.filter(({ key, read }) => !isEqual(read(), shown[key]));
  return {
    element: h(
      "div.fields",
      controls.map(({ label, element, hint }) => field(label, element, hint)),
    ),
    read: () => Object.fromEntries(changed().map(({ key, read }) => [key, read()])),
  };
}

function control({ choices, isCount, isList }, value) {
  if (choices) return choice([[null, "Detect"], ...choices], value);
  if (isCount) {
    const element = numberInput(value, { min: 0, step: 1, placeholder: "Detect" });
    return { element, read: () => numberIn(element) ?? null };
  }
  if (isList) {
    const element = h("input", { value: writeMarkers(value) });
    return { element, read: () => parseMarkers(element.value) };
  }
  const element = h("input", { value, placeholder: "Detect" });
  // A sheet's name may begin or end with a space.
  return { element, read: () => (element.value === value ? value : element.value.trim() || null) };
}
