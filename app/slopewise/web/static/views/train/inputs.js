// Which columns the model may use, and which way their effects may go.

import { h } from "../../lib/dom.js";
import { checkbox, choice, field, labelled } from "../../ui/fields.js";
import { fold } from "../../ui/panels.js";
import { breakable } from "../../ui/table.js";

const DIRECTIONS = [
  [null, "Any"],
  ["increasing", "Only rises"],
  ["decreasing", "Only falls"],
];

/** The service leaves identifiers out, unless the spec lists its columns outright. */
export function inputPicker(columns, start) {
  const { "features.columns": only, "features.exclude": exclude = [] } = start;
  const monotone = new Map(Object.entries(start["features.monotone"] ?? {}));
  const inputs = columns.map(({ name, type }) => {
    const box = checkbox((only?.includes(name) ?? true) && !exclude.includes(name));
    const direction =
      (type === "number" || monotone.has(name)) && choice(DIRECTIONS, monotone.get(name) ?? null);
    const directionField = direction && field(`Effect of ${name}`, direction.element);
    return { name, box, tick: labelled(box, breakable(name)), direction, directionField };
  });
  const outright = checkbox(Boolean(only), { role: "switch" });
  const directions = fold(
    "Direction of effects",
    h("small", "As a column grows, the prediction can be made to move one way only."),
    h(
      "div.fields",
      inputs.map(({ directionField }) => directionField),
    ),
  );
  directions.open = monotone.size > 0;
  return {
    element: [
      h(
        "div.fields.ticks",
        inputs.map(({ tick }) => tick),
      ),
      labelled(
        outright,
        "Use exactly the ticked columns",
        h("small", "Otherwise identifiers are left out, and clusters use only numbers."),
      ),
      directions,
    ],
    /** `roles` are the columns that serve as something other than an input, the target first. */
    showFor(roles) {
      for (const { name, box, tick, directionField } of inputs) {
        tick.hidden = roles.includes(name);
        if (directionField) directionField.hidden = tick.hidden || !box.checked;
      }
      directions.hidden = roles[0] === null || !directions.querySelector(".field:not([hidden])");
    },
    read(roles) {
      const free = inputs.filter(({ name }) => !roles.includes(name));
      const where = (isTicked) => free.filter(({ box }) => box.checked === isTicked);
      const names = (isTicked) => where(isTicked).map(({ name }) => name);
      const held = where(true).filter(
        ({ direction }) => direction && direction.read() && !directions.hidden,
      );
      return {
        ...(outright.checked
          ? { "features.columns": names(true) }
          : { "features.exclude": names(false) }),
        ...(held.length > 0 && {
          "features.monotone": Object.fromEntries(
            held.map(({ name, direction }) => [name, direction.read()]),
          ),
        }),
      };
    },
  };
}
