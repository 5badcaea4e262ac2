// The fitted line, the decision boundary or the clusters, drawn over a sample of the data.

import { chart } from "../../charts/chart.js";
import { get } from "../../lib/api.js";
import { sampleRows, trainingTable } from "../../lib/datasets.js";
import { fill, h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { hasScorePerClass, modelUrl, usedInputs } from "../../lib/models.js";
import { remember } from "../../lib/router.js";
import { menu } from "../../ui/choosers.js";
import { card } from "../../ui/panels.js";
import { deferred } from "../../ui/states.js";
import { lines, regions } from "./overlays.js";

const MOST_LINES = 6;

const isNumber = ({ type, min }) => type === "number" && min !== null;

export function picture(model, query) {
  const numbers = usedInputs(model).filter(isNumber).length;
  const isPlane = model.task !== "regression" && numbers > 1;
  const hasOneScore = model.task !== "clustering" && !hasScorePerClass(model);
  if (!isPlane && !(hasOneScore && numbers > 0)) return null;
  return deferred(async () => {
    const [dataset, inputs] = await Promise.all([trainingTable(model), byImportance(model)]);
    const rows = dataset ? await sampleRows(dataset) : [];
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
  const split =
    isLine &&
    inputs.slice(0, 3).find(({ levels }) => levels.length > 1 && levels.length <= MOST_LINES);
  const figure = (chosen) =>
    isLine ? lines(model, rows, chosen[0], split) : regions(model, rows, chosen);
  const slot = h("div");
  const show = (chosen) =>
    fill(
      slot,
      deferred(async () => chart(title, await figure(chosen), "large")),
    );
  const note = [
    rows.length
      ? `Over ${count(rows.length, "row")} of the training table.`
      : "The training table is not here.",
    model.has_intervals && "Shading is the 90% prediction interval.",
    inputs.length > (split ? 2 : axes.length) && "Other columns are held at typical values.",
  ];
  const numbers = inputs.filter(isNumber);
  const actions = numbers.length > axes.length && axisMenus(numbers, axes, show);
  return card({ title, note, actions }, show(axes));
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

async function byImportance(model) {
  const inputs = usedInputs(model);
  // A plane of the only two inputs keeps the table's order.
  if (inputs.length <= 2 && model.task !== "regression") return inputs;
  const { items } = await get(modelUrl(model, "effects?limit=20"));
  const ranking = [...items.flatMap(({ columns }) => columns), ...inputs.map(({ name }) => name)];
  return inputs.toSorted((a, b) => ranking.indexOf(a.name) - ranking.indexOf(b.name));
}
