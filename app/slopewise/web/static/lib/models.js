// What several views need to know about a model.

import { get, getAll, path, post } from "./api.js";
import { h } from "./dom.js";
import {
  changeWriterOf,
  isClock,
  isoDate,
  meanWriterOf,
  number,
  percent,
  score,
  writerOf,
} from "./format.js";

const METRICS = {
  regression: [
    ["d2", "Deviance explained", score],
    ["deviance", "Mean deviance", number],
    ["pinball", "Pinball loss", number],
    ["r2", "R²", score],
    ["rmse", "Root mean squared error", number],
    ["mae", "Mean absolute error", number],
  ],
  classification: [
    ["accuracy", "Accuracy", percent],
    ["log_loss", "Log loss", score],
    ["roc_auc", "ROC AUC", score],
    ["precision", "Precision", percent],
    ["recall", "Recall", percent],
    ["f1", "F1", score],
  ],
  clustering: [
    ["silhouette", "Silhouette", score],
    ["inertia", "Inertia", number],
  ],
};

/** Those of a task's metrics that were measured, as `[key, label, format]`. The first is its headline. */
export const metricsOf = (model, measured) =>
  METRICS[model.task]
    .filter(([key]) => typeof measured[key] === "number")
    .map(([key, label, format]) => [
      key,
      label,
      ["rmse", "mae", "pinball"].includes(key) ? changeWriterOf(targetOf(model)) : format,
    ]);

/** The target as a column, which says whether it is a time. */
export const targetOf = ({ target, target_clock }) => ({
  name: target,
  ...(target_clock && { [target_clock]: true }),
});

/** Writes a regression's answer. */
export const answerWriter = (model) => (value) =>
  value === null ? number(value) : meanWriterOf(targetOf(model))(value);

/** The target as a column of means, which under an exposure are rates. */
export const meanOf = (model) => ({
  ...targetOf(model),
  name: model.target + (model.exposure_column ? ` per unit of ${model.exposure_column}` : ""),
});

/** Whether a model's weights, and all that is made of them, are durations. */
export const addsTimes = ({ target_clock, link }) => Boolean(target_clock) && link !== "log";

export const modelUrl = (model, route) => path`v1/models/${model.id}` + (route ? `/${route}` : "");

/** Predicts rows that the pages made up, which must not count as the model's traffic. */
export const tryRows = (model, body) => post(modelUrl(model, "predict?trial=true"), body);

/** The versions of a model's name, newest first. */
export const versionsOf = ({ name }) => getAll("v1/models", { name });

/** Whether callers rely on an alias of the name. Its next version should then wait to be promoted. */
export const isAliased = async ({ name }) =>
  (await get(path`v1/aliases?name=${name}&limit=1`)).items.length > 0;

export const modelAddress = ({ id }, tab) => path`#/models/${id}` + (tab ? `/${tab}` : "");

export const modelTitle = ({ name, version }) => `${name}@${version}`;

export const fairestMetrics = ({ metrics }) => metrics.validation ?? metrics.train;

/** With a threshold that weighs mistakes unequally, a sound model loses to one answer for all. */
function givesUpAccuracy(model) {
  const [own, { baseline }] = [fairestMetrics(model), model.metrics];
  return (own.accuracy ?? 1) < baseline?.accuracy && own.log_loss < baseline.log_loss;
}

/** The leading metric. Where the service chose the family, it is one that every choice has. */
export function headline(model, spec = model.spec) {
  const isOpen = spec?.family === "auto" && !spec.exposure_column;
  const measured = metricsOf(model, fairestMetrics(model));
  const preferred = givesUpAccuracy(model) ? "roc_auc" : isOpen && "r2";
  const [key, label, format] = measured.find(([key]) => key === preferred) ?? measured[0] ?? [];
  if (!key) return { value: null, text: "No score" };
  const value = fairestMetrics(model)[key];
  const merit = ["pinball", "log_loss"].includes(key) ? -value : value;
  return { key, value, merit, text: `${label} ${format(value)}` };
}

const SCORED_ON = {
  cv: "cross-validated",
  forward: "on later rows",
  holdout: "on held-out rows",
  dataset: "on another dataset",
};

/** Which rows a model's headline is from, in a few words. */
export function scoreLabel({ metrics: { validation } }) {
  if (!validation) return "on training rows";
  return SCORED_ON[validation.method] + (validation.group_by ? `, by ${validation.group_by}` : "");
}

export function labelledScore(model) {
  const { value, text } = headline(model);
  return [text, value !== null && h("small", scoreLabel(model))];
}

export const hasScorePerClass = ({ classes }) => classes?.length > 2;

/** A class's entry in an object keyed by label, where 1e-7 is spelt "1e-07". */
export function ofClass(byLabel, label) {
  const matches = ([key]) => key === String(label) || Number(key) === label;
  return Object.entries(byLabel).find(matches)[1];
}

/** What weights, effects and contributions add up to. */
export function scoreName(model) {
  if (model.link === "log") return `the logarithm of ${model.target}`;
  if (model.task === "regression") return model.target;
  if (model.task === "clustering") return "each cluster's score";
  if (hasScorePerClass(model)) return "the class's score";
  return `the log-odds of ${model.target} = ${model.positive_class}`;
}

export const usedInputs = ({ inputs }) => inputs.filter((input) => input.used);

export function typicalValue(input) {
  const { type, typical } = input;
  if (typeof typical !== "number") return typical;
  if (isClock(input)) return writerOf(input)(typical);
  // A median between two values may end in rounding noise, such as 58.730000000000004.
  return type === "datetime" ? isoDate(typical) : Number(typical.toPrecision(15));
}

export const typicalRow = (model) =>
  Object.fromEntries(usedInputs(model).map((input) => [input.name, typicalValue(input)]));

export const thresholdRule = ({ positive_class, threshold }) =>
  `The model answers “${positive_class}” from a probability of ${percent(threshold)} up.`;

export const byImportance = ({ importance }) => importance.toSorted((a, b) => b.value - a.value);

/** A name that Python can import. */
export const fileStem = ({ name, version }) =>
  `${name}_v${version}`.replace(/[^\p{L}\p{Nd}_]+/gu, "_").replace(/^(?=\p{Nd})/u, "model_");

export const hasWords = ({ inputs }) => inputs.some(({ text, used }) => text && used);
