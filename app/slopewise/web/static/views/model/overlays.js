// Gathers what the figures of a model over its data need from the API.

import { linesFigure, regionsFigure } from "../../charts/picture.js";
import { get, path } from "../../lib/api.js";
import { modelUrl, ofClass, tryRows, typicalRow } from "../../lib/models.js";

const LINE_POINTS = 200;

/** The answer along one number: one line, or one for each level of the category `split`. */
export async function lines(model, rows, across, split, held) {
  const { classes, target, positive_class } = model;
  const known = rows.filter((row) => row[across.name] !== null && row[target] !== null);
  const outcome = (row) => (classes ? Number(isSame(row[target], positive_class)) : row[target]);
  const group = async (name, members, level) => ({
    name,
    points: members.map((row) => [row[across.name], outcome(row)]),
    ...(await sweep(model, across, { ...held, ...level })),
  });
  const ofLevel = (level) => {
    const members = known.filter((row) => isSame(row[split.name], level));
    return group(level ?? "(missing)", members, { [split.name]: level });
  };
  const hasMissing = split && known.some((row) => row[split.name] === null);
  const groups = split
    ? split.levels.concat(hasMissing ? [null] : []).map(ofLevel)
    : [group("", known, {})];
  const answer = classes ? `Probability of ${target} = ${positive_class}` : target;
  return linesFigure({
    axes: [across.name, answer],
    legend: split ? split.name : "",
    groups: await Promise.all(groups),
  });
}

async function sweep(model, { name, min, max }, held) {
  const step = (max - min) / (LINE_POINTS - 1);
  const xs = Array.from({ length: LINE_POINTS }, (_, i) => min + step * i);
  const typical = { ...typicalRow(model), ...held };
  const rows = xs.map((x) => ({ ...typical, [name]: x }));
  const interval = model.has_intervals ? 0.9 : null;
  const { predictions } = await tryRows(model, { rows, interval });
  const along = (y) => predictions.map((prediction, i) => [xs[i], y(prediction)]);
  return {
    line: along((p) => (model.classes ? ofClass(p.probabilities, model.positive_class) : p.value)),
    band: interval ? [...along((p) => p.upper), ...along((p) => p.lower).reverse()] : [],
  };
}

/** Classes or clusters over the plane of two numbers. */
export async function regions(model, rows, axes, held) {
  const [x, y] = axes.map(({ name }) => name);
  const known = rows.filter((row) => row[x] !== null && row[y] !== null);
  const [boundary, labels] = await Promise.all([
    get(modelUrl(model, path`boundary?x=${x}&y=${y}&held=${JSON.stringify(held)}`)),
    model.classes ? known.map((row) => row[model.target]) : clustersOf(model, known),
  ]);
  const group = (label) => ({
    name: model.classes ? String(label) : `Cluster ${label}`,
    points: known.filter((_, i) => isSame(labels[i], label)).map((row) => [row[x], row[y]]),
  });
  return regionsFigure({
    boundary,
    legend: model.target ?? "",
    groups: (model.classes ?? model.centroids.map(({ cluster }) => cluster)).map(group),
    positive: model.classes?.indexOf(model.positive_class),
    threshold: model.threshold,
    centres: (model.centroids ?? []).map(({ center }) => [center[x], center[y]]),
  });
}

const isSame = (cell, label) =>
  cell === null || label === null ? cell === label : String(cell) === String(label);

async function clustersOf(model, rows) {
  if (rows.length === 0) return [];
  const { predictions } = await tryRows(model, { rows });
  return predictions.map(({ value }) => value);
}
