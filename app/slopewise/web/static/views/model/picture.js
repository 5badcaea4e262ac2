// The fitted line, the decision boundary or the clusters, drawn over a sample of the data.

import { chart } from "../../charts/chart.js";
import { lineFigure, regionsFigure } from "../../charts/picture.js";
import { get, nullIfGone, path, post } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { hasScorePerClass, modelUrl, ofClass, typicalRow, usedInputs } from "../../lib/models.js";
import { remember } from "../../lib/router.js";
import { menu } from "../../ui/choosers.js";
import { card } from "../../ui/panels.js";
import { deferred } from "../../ui/states.js";

const SAMPLE = { pages: 10, rows: 100 };
const LINE_POINTS = 200;

export function picture(model, query) {
  const numbers = usedInputs(model).filter(({ type, min }) => type === "number" && min !== null);
  const isPlane = model.task !== "regression" && numbers.length > 1;
  const hasOneScore = model.task !== "clustering" && !hasScorePerClass(model);
  if (!isPlane && !(hasOneScore && numbers.length > 0)) return null;
  return deferred(async () => {
    const [rows, ranked] = await Promise.all([sampleRows(model), byImportance(model, numbers)]);
    const asked = (isPlane ? ["x", "y"] : ["x"]).map((axis) => query.get(axis));
    const known = asked.map((name) => ranked.find((input) => input.name === name));
    const axes = [...new Set([...known.filter(Boolean), ...ranked])].slice(0, asked.length);
    return pictureCard(model, rows, ranked, axes);
  });
}

function pictureCard(model, rows, numbers, axes) {
  const isPlane = axes.length === 2;
  const title = model.centroids ? "Clusters" : isPlane ? "Decision boundary" : "Fitted line";
  const slot = h("div");
  const draw = async () =>
    chart(title, await (isPlane ? regions : line)(model, rows, axes), "large");
  const choose = (axis) => (index) => {
    // Choosing the other axis's column swaps the two.
    axes = axes
      .map((input) => (input === numbers[index] ? axes[axis] : input))
      .with(axis, numbers[index]);
    menus.forEach((control, i) => (control.control.selectedIndex = numbers.indexOf(axes[i])));
    remember(axes.map(({ name }, i) => ["xy"[i], name]));
    fill(slot, deferred(draw));
  };
  const names = numbers.map(({ name }) => name);
  const menus = axes.map((input, i) =>
    menu(["Across", "Up"][i], names, numbers.indexOf(input), choose(i)),
  );
  const note = [
    rows.length
      ? `Over ${count(rows.length, "row")} of the training table.`
      : "The training table is not here.",
    model.has_intervals && "The band is the 90% prediction interval.",
    usedInputs(model).length > axes.length && "Other columns are held at typical values.",
  ];
  return card(
    { title, note: note.filter(Boolean).join(" "), actions: numbers.length > axes.length && menus },
    fill(slot, deferred(draw)),
  );
}

async function line(model, rows, [{ name, min, max }]) {
  const x = Array.from(
    { length: LINE_POINTS },
    (_, i) => min + ((max - min) * i) / (LINE_POINTS - 1),
  );
  const grid = x.map((value) => ({ ...typicalRow(model), [name]: value }));
  const { classes, target, positive_class } = model;
  const interval = model.has_intervals ? 0.9 : null;
  const { predictions } = await post(modelUrl(model, "predict"), { rows: grid, interval });
  const part = (key) => predictions.map((prediction) => prediction[key]);
  const known = rows.filter((row) => row[name] !== null && row[target] !== null);
  const outcome = (row) => (classes ? Number(isSame(row[target], positive_class)) : row[target]);
  return lineFigure({
    names: [name, classes ? `Probability of ${target} = ${positive_class}` : target],
    points: { x: known.map((row) => row[name]), y: known.map(outcome) },
    line: classes
      ? { x, y: part("probabilities").map((chances) => ofClass(chances, positive_class)) }
      : { x, y: part("value"), lower: part("lower"), upper: part("upper") },
  });
}

async function regions(model, rows, axes) {
  const [x, y] = axes.map(({ name }) => name);
  const known = rows.filter((row) => row[x] !== null && row[y] !== null);
  const [boundary, labels] = await Promise.all([
    get(modelUrl(model, path`boundary?x=${x}&y=${y}`)),
    model.classes ? known.map((row) => row[model.target]) : clustersOf(model, known),
  ]);
  const group = (label) => ({
    name: model.classes ? String(label) : `Cluster ${label}`,
    points: known.filter((_, i) => isSame(labels[i], label)).map((row) => [row[x], row[y]]),
  });
  return regionsFigure({
    boundary,
    groups: (model.classes ?? model.centroids.map(({ cluster }) => cluster)).map(group),
    positive: model.classes?.indexOf(model.positive_class),
    centres: (model.centroids ?? []).map(({ center }) => [center[x], center[y]]),
  });
}

const isSame = (cell, label) => cell !== null && String(cell) === String(label);

async function clustersOf(model, rows) {
  if (rows.length === 0) return [];
  const { predictions } = await post(modelUrl(model, "predict"), { rows });
  return predictions.map(({ value }) => value);
}

/** Pages from all through the table, because many files are sorted. */
async function sampleRows({ dataset_id }) {
  const url = path`v1/datasets/${dataset_id}`;
  const dataset = dataset_id && (await get(url).catch(nullIfGone));
  if (!dataset) return [];
  const stride = Math.max(SAMPLE.rows, Math.ceil(dataset.rows / SAMPLE.pages));
  const page = (_, index) => get(`${url}/rows?limit=${SAMPLE.rows}&offset=${index * stride}`);
  const pages = await Promise.all(Array.from({ length: Math.ceil(dataset.rows / stride) }, page));
  return pages.flatMap(({ items }) => items);
}

async function byImportance(model, inputs) {
  if (inputs.length <= 2 && model.task !== "regression") return inputs;
  const { items } = await get(modelUrl(model, "effects?limit=20"));
  const ranking = [...items.flatMap(({ columns }) => columns), ...inputs.map(({ name }) => name)];
  return inputs.toSorted((a, b) => ranking.indexOf(a.name) - ranking.indexOf(b.name));
}
