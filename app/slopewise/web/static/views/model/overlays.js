// Gathers what the figures of a model over its data need from the API.

import { linesFigure, regionsFigure } from "../../charts/picture.js";
import { get, path } from "../../lib/api.js";
import { spanOf } from "../../lib/format.js";
import { modelUrl, ofClass, targetOf, tryRows, typicalRow, usedInputs } from "../../lib/models.js";

const LINE_POINTS = 200;
const FEWEST_NEIGHBOURS = 30;
const GAP = [null, null];

/** The answer along one number: one line, or one for each level of the category `split`. */
export async function lines(model, rows, across, split, held) {
  const { classes, target, positive_class } = model;
  const known = rows.filter((row) => row[across.name] !== null && row[target] !== null);
  const outcome = (row) => (classes ? Number(isSame(row[target], positive_class)) : row[target]);
  const group = async (name, members, level) => ({
    name,
    points: members.map((row) => [row[across.name], outcome(row)]),
    ...(await sweep(model, across, { ...held, ...level }, members)),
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
    axes: [across, { ...targetOf(model), ...spanOf(known.map(outcome)), name: answer }],
    legend: split ? split.name : "",
    groups: await Promise.all(groups),
  });
}

async function sweep(model, across, held, members) {
  const { name, min, max } = across;
  const step = (max - min) / (LINE_POINTS - 1);
  const xs = Array.from({ length: LINE_POINTS }, (_, i) => min + step * i);
  const typical = { ...typicalRow(model), ...held };
  const rows = xs.map((x) => ({ ...typical, [name]: x }));
  const interval = model.has_intervals ? 0.9 : null;
  const { predictions } = await tryRows(model, { rows, interval });
  // A value that the user has set is a question of their own, and is answered everywhere.
  const others = usedInputs(model).filter(
    (input) =>
      input.type === "number" &&
      input !== across &&
      !(input.name in held) &&
      input.name !== model.exposure_column,
  );
  const stretches = stretchesWhere(xs.map(hasRowsNear(members, name, others)));
  const along = (stretch, y) => stretch.map((i) => [xs[i], y(predictions[i])]);
  const answer = (p) => (model.classes ? ofClass(p.probabilities, model.positive_class) : p.value);
  const outline = (stretch) => [
    ...along(stretch, (p) => p.upper),
    ...along(stretch, (p) => p.lower).reverse(),
  ];
  const apart = (draw) => stretches.flatMap((stretch) => [GAP, ...draw(stretch)]).slice(1);
  return { line: apart((stretch) => along(stretch, answer)), band: interval ? apart(outline) : [] };
}

/**
 * A test of whether a point of the line is like any real rows: among those nearest to it along
 * `name`, each of the `others` must reach its typical value. A latitude that is swept at one
 * longitude would otherwise run out to sea.
 */
function hasRowsNear(rows, name, others) {
  const size = Math.max(FEWEST_NEIGHBOURS, Math.round(rows.length / 20));
  return (x) => {
    const distance = (row) => Math.abs(row[name] - x);
    const near = rows.toSorted((a, b) => distance(a) - distance(b)).slice(0, size);
    return others.every(({ name, typical }) => {
      const values = near.map((row) => row[name]).filter((value) => value !== null);
      return (
        values.length < size / 2 ||
        (Math.min(...values) <= typical && typical <= Math.max(...values))
      );
    });
  };
}

/** The runs of indices at which `flags` are true. */
function stretchesWhere(flags) {
  const stretches = [];
  for (const [i, flag] of flags.entries()) {
    if (flag && !flags[i - 1]) stretches.push([]);
    if (flag) stretches.at(-1).push(i);
  }
  return stretches;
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
    axes,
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
