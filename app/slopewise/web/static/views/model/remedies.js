// A model's findings, each with a link to the training form where its remedy is already filled in.

import { h } from "../../lib/dom.js";
import { hasScorePerClass } from "../../lib/models.js";
import { flat, specOf } from "../../lib/spec.js";
import { findings } from "../../ui/panels.js";
import { retrainAddress } from "../train/start.js";

const suspects = ({ columns }, settings) => columns.filter((name) => name !== settings.target);

function without(names, settings) {
  const only = settings["features.columns"];
  const change = only
    ? { "features.columns": only.filter((other) => !names.includes(other)) }
    : { "features.exclude": [...(settings["features.exclude"] ?? []), ...names] };
  const shown = names.length > 3 ? `all ${names.length}` : names.join(" and ");
  return [`without ${shown}`, change];
}

// Any one part of a sum still gives much of the target away, though no check can then see it.
const withoutAll = (finding, settings) => [without(suspects(finding, settings), settings)];

const withoutOne = (finding, settings) =>
  suspects(finding, settings)
    .slice(0, 3)
    .map((name) => without([name], settings));

// A threshold decides only between two classes.
function toCatchMore(_, settings, model) {
  if (hasScorePerClass(model))
    return settings.class_weight
      ? []
      : [["with balanced class weights", { class_weight: "balanced" }]];
  return settings.threshold === "f1"
    ? []
    : [["with the threshold of the best F1", { threshold: "f1" }]];
}

const withSearch = (_, settings) =>
  settings["features.search"] ? [] : [["with the search", { "features.search": true }]];

const withPenalty = (_, settings) =>
  settings["penalty.strength"] === "auto"
    ? []
    : [["with an automatic penalty", { "penalty.strength": "auto" }]];

/** By code: the ways to retrain, each as its words and the settings that it changes. */
const REMEDIES = {
  possible_leakage: withoutAll,
  collinear: withoutOne,
  misfit: withSearch,
  no_better_than_baseline: withSearch,
  separation: withPenalty,
  overfitting: withPenalty,
  task_assumed: () => [["as a classification", { task: "classification" }]],
  never_predicted: toCatchMore,
  miscalibrated: (_, settings) =>
    settings.class_weight ? [["without class weights", { class_weight: null }]] : [],
  dependent_rows: ({ columns }, settings) =>
    columns
      .filter((name) => name !== settings.target)
      .slice(0, 1)
      .map((name) => [`keeping each ${name} together`, { "validation.group_by": name }]),
};

export function modelFindings(model) {
  const settings = flat(specOf(model));
  const link = ([words, change]) =>
    h(
      "a.button",
      { href: retrainAddress(model, { change: JSON.stringify(change) }) },
      `Retrain ${words}`,
    );
  const remedies = (finding) =>
    finding.remedies && model.dataset_id
      ? [h("a.button", { href: retrainAddress(model) }, "Change how it is read")]
      : (REMEDIES[finding.code]?.(finding, settings, model) ?? []).map(link);
  return findings(model.findings, remedies);
}
