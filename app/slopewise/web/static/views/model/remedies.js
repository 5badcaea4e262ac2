// A model's findings, each with a link to the training form where its remedy is already filled in.

import { h } from "../../lib/dom.js";
import { flat, specOf } from "../../lib/spec.js";
import { findings } from "../../ui/panels.js";
import { retrainAddress } from "../train/start.js";

function without({ columns }, settings) {
  const suspects = columns.filter((name) => name !== settings.target).slice(0, 3);
  const only = settings["features.columns"];
  const change = (name) =>
    only
      ? { "features.columns": only.filter((other) => other !== name) }
      : { "features.exclude": [...(settings["features.exclude"] ?? []), name] };
  return suspects.map((name) => [`without ${name}`, change(name)]);
}

const withSearch = (_, settings) =>
  settings["features.search"] ? [] : [["with the search", { "features.search": true }]];

const withPenalty = (_, settings) =>
  settings["penalty.strength"] === "auto"
    ? []
    : [["with an automatic penalty", { "penalty.strength": "auto" }]];

/** By code: the ways to retrain, each as its words and the settings that it changes. */
const REMEDIES = {
  possible_leakage: without,
  collinear: without,
  misfit: withSearch,
  no_better_than_baseline: withSearch,
  separation: withPenalty,
  overfitting: withPenalty,
  task_assumed: () => [["as a classification", { task: "classification" }]],
  never_predicted: (_, settings) =>
    settings.threshold === "f1" ? [] : [["with the threshold of the best F1", { threshold: "f1" }]],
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
      : (REMEDIES[finding.code]?.(finding, settings) ?? []).map(link);
  return findings(model.findings, remedies);
}
