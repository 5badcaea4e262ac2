// The fitted line, the decision boundary or the clusters, drawn over a sample of the data.

import { chart } from "../../charts/chart.js";
import { sampleRows } from "../../lib/datasets.js";
import { fill, h } from "../../lib/dom.js";
import { draftOf } from "../../lib/drafts.js";
import { count, listed, number, shorten } from "../../lib/format.js";
import {
  byImportance,
  hasScorePerClass,
  typicalRow,
  typicalValue,
  usedInputs,
} from "../../lib/models.js";
import { remember } from "../../lib/router.js";
import { menu } from "../../ui/choosers.js";
import { card, fold } from "../../ui/panels.js";
import { deferred } from "../../ui/states.js";
import { lines, regions } from "./overlays.js";
import { rowOf, valueField } from "./values.js";

const MOST_LINES = 6;
const MOST_NAMED = 9;

const isNumber = ({ type, min }) => type === "number" && min !== null;

export function picture(model, dataset, query) {
  const numbers = usedInputs(model).filter(isNumber).length;
  const isPlane = model.task !== "regression" && numbers > 1;
  const hasOneScore = model.task !== "clustering" && !hasScorePerClass(model);
  if (!isPlane && !(hasOneScore && numbers > 0)) return null;
  return deferred(async () => {
    const [rows, inputs] = [dataset ? await sampleRows(dataset) : [], rankedInputs(model)];
    const asked = (isPlane ? ["x", "y"] : ["x"]).map((axis) => query.get(axis));
    const known = asked.flatMap((name) => inputs.filter((input) => input.name === name));
    const axes = [...new Set([...known, ...inputs])].filter(isNumber).slice(0, asked.length);
    return pictureCard(model, rows, inputs, axes);
  });
}

function pictureCard(model, rows, inputs, axes) {
  const isLine = axes.length === 1;
  const title = isLine ? "Fitted line" : model.centroids ? "Clusters" : "Decision boundary";
  // Where a category matters, a single line would miss most of the rows.
  const ranked = byImportance(model);
  const matters = (name) =>
    ranked.some(({ columns, value }) => columns.includes(name) && value >= ranked[0].value / 4);
  const split =
    isLine &&
    inputs
      .slice(0, 3)
      .find(
        ({ name, levels }) => levels.length > 1 && levels.length <= MOST_LINES && matters(name),
      );
  const slot = h("div");
  const draw = () => {
    const figure = isLine
      ? lines(model, rows, axes[0], split, held.changed())
      : regions(model, rows, axes, held.changed());
    return fill(
      slot,
      deferred(async () => chart(title, await figure, "large")),
    );
  };
  const held = heldValues(model, inputs, draw);
  const choose = (chosen) => {
    axes = chosen;
    held.showAllBut([...axes, split]);
    return draw();
  };
  const numbers = inputs.filter(isNumber);
  const note = [
    rows.length
      ? `The dots are ${count(rows.length, "row")} of the training table.`
      : "The training table is not here.",
    isLine &&
      numbers.length > 1 &&
      rows.length > 0 &&
      "The line is left out where the nearest rows are unlike the values held.",
    isLine && model.has_intervals && "Shading is the 90% prediction interval.",
    !isLine &&
      inputs.length > 2 &&
      rows.length > 0 &&
      "A row whose other columns differ from those held may lie in another colour, and still be predicted rightly.",
  ];
  const actions = numbers.length > axes.length && axisMenus(numbers, axes, choose);
  return card({ title, note, actions }, choose(axes), held.element);
}

/** The values of the inputs that are on no axis, named in a line that opens into their fields. */
function heldValues(model, inputs, onchange) {
  const draft = draftOf(`held ${model.id}`);
  const start = new Map([
    ...Object.entries(typicalRow(model)),
    ...Object.entries(draft.get("row") ?? {}),
  ]);
  const fields = inputs.map((input) => ({ ...valueField(input, start.get(input.name)), input }));
  const shown = () => fields.filter(({ element }) => !element.hidden);
  const line = h("span");
  const describe = () => {
    const said = ({ name, read }) => {
      const value = read() ?? "missing";
      return `${name} = ${typeof value === "number" ? number(value) : shorten(value)}`;
    };
    fill(line, `Held at ${listed(shown().map(said), MOST_NAMED)}`);
  };
  const changed = () => rowOf(shown().filter(({ input, read }) => read() !== typicalValue(input)));
  const grid = h(
    "div.fields",
    fields.map(({ element }) => element),
  );
  grid.onchange = () => {
    if (shown().some(({ isValid }) => !isValid())) return;
    draft.set("row", rowOf(fields));
    describe();
    onchange();
  };
  const element = fold(line, grid);
  const showAllBut = (drawn) => {
    for (const { element, input } of fields) element.hidden = drawn.includes(input);
    element.hidden = shown().length === 0;
    describe();
  };
  return { element, changed, showAllBut };
}

function axisMenus(numbers, axes, onChoice) {
  const choose = (axis, input) => {
    // Choosing the other axis's column swaps the two.
    axes = axes.map((other) => (other === input ? axes[axis] : other)).with(axis, input);
    menus.forEach((label, i) => (label.control.selectedIndex = numbers.indexOf(axes[i])));
    remember(axes.map(({ name }, i) => ["xy"[i], name]));
    onChoice(axes);
  };
  const names = numbers.map(({ name }) => name);
  const menus = axes.map((input, axis) =>
    menu(["Across", "Up"][axis], names, numbers.indexOf(input), (i) => choose(axis, numbers[i])),
  );
  return menus;
}

function rankedInputs(model) {
  const inputs = usedInputs(model);
  // A plane of the only two inputs keeps the table's order.
  if (inputs.length <= 2 && model.task !== "regression") return inputs;
  const ranking = [
    ...byImportance(model).flatMap(({ columns }) => columns),
    ...inputs.map(({ name }) => name),
  ];
  return inputs.toSorted((a, b) => ranking.indexOf(a.name) - ranking.indexOf(b.name));
}
