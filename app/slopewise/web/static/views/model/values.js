// A field for one of a model's inputs. A blank is a missing value.

import { h } from "../../lib/dom.js";
import { rangeOf } from "../../lib/format.js";
import { field, levelInput, numberIn, numberInput } from "../../ui/fields.js";

export function valueField(input, value) {
  const { name, type, min, levels } = input;
  const hint = min !== null && rangeOf(input);
  if (input.text) {
    const box = h("textarea", { rows: 4, placeholder: "Type or paste a text" }, value);
    const element = field(name, box);
    element.classList.add("wide");
    return { name, element, read: () => box.value || null };
  }
  if (type === "number") {
    const box = numberInput(value, { placeholder: "(missing)" });
    return { name, element: field(name, box, hint), read: () => numberIn(box) ?? null };
  }
  const { input: box, element = box } =
    levels.length > 0
      ? levelInput(name, levels, value)
      : { input: h("input", { value, placeholder: "(missing)" }) };
  return { name, element: field(name, box, hint, element), read: () => box.value || null };
}

export const rowOf = (fields) => Object.fromEntries(fields.map(({ name, read }) => [name, read()]));
