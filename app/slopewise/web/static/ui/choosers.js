import { fill, h } from "../lib/dom.js";
import { select } from "./fields.js";
import { deferred } from "./states.js";

/** A labelled menu for a card's header. `onchange` gets the index of the chosen label. */
export function menu(label, labels, chosen, onchange) {
  const choices = labels.map((text, index) => [index, String(text)]);
  const control = select(choices, chosen, { onchange: () => onchange(control.selectedIndex) });
  return h("label.check", h("span.muted", label), control);
}

/** A menu, and a slot that shows `render(index)` for whatever is chosen. */
export function switcher(label, labels, render, chosen = 0) {
  const slot = h("div");
  const show = (index) =>
    fill(
      slot,
      deferred(() => render(index)),
    );
  show(chosen);
  return [labels.length > 1 && menu(label, labels, chosen, show), slot];
}
