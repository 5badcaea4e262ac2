import { datasetLine } from "../lib/datasets.js";
import { fill, h } from "../lib/dom.js";
import { matches, searchInput, select } from "./fields.js";
import { deferred } from "./states.js";

const MOST_TO_SCAN = 10;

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

/** A menu of datasets that starts with `none`, and a box that narrows it when they are many. */
export function datasetMenu(datasets, chosen, none) {
  const options = (search) => {
    const found = datasets.filter(
      (each) => each.id === chosen || matches(datasetLine(each), search),
    );
    const choices = [none && ["", none], ...found.map((each) => [each.id, datasetLine(each)])];
    const option = ([value, label]) => h("option", { value, selected: value === chosen }, label);
    return choices.filter(Boolean).map(option);
  };
  const input = h("select", { oninput: () => (chosen = input.value || null) }, options(""));
  const narrow = ({ target }) => fill(input, options(target.value));
  const search = datasets.length > MOST_TO_SCAN && searchInput("Find a dataset", narrow);
  return { input, element: h("span.picker", input, search), read: () => input.value || null };
}
