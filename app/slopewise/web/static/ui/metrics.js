import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import {
  fairestMetrics,
  hasScorePerClass,
  headline,
  metricsOf,
  thresholdRule,
} from "../lib/models.js";
import { card, figures } from "./panels.js";

/** A model's metrics, each beside the baseline's and the training rows'. */
export function metricsCard(model, actions, source = scoredOn(model)) {
  const { train, validation, baseline } = model.metrics;
  const [scores, { key: leading }] = [fairestMetrics(model), headline(model)];
  if (!leading)
    return card({ title: "Metrics", note: "It has no scores. Evaluate measures them.", actions });
  const beside = [["Baseline", baseline], validation && ["Training", train]];
  const note = [
    source,
    baseline && `The baseline gives every row the same ${model.exposure_column ? "rate" : "answer"}.`,
    model.positive_class !== null && thresholdRule(model),
    hasScorePerClass(model) && "ROC AUC, precision, recall and F1 are means over the classes.",
    scores.accuracy === null &&
      "That threshold was set after training, so accuracy, precision and recall are not known. Evaluate measures them.",
  ];
  return card(
    { title: "Metrics", note, actions },
    metricFigures(model, scores, beside, leading),
  );
}

/** `beside` is a list of `[label, metrics]` to compare with. The metric `leading` comes first. */
export function metricFigures(model, metrics, beside, leading) {
  const figure = ([key, label, format]) => [
    label,
    format(metrics[key]),
    beside
      .filter((other) => typeof other?.[1]?.[key] === "number")
      .map(([name, other]) => h("div", `${name} ${format(other[key])}`)),
  ];
  const shown = metricsOf(model, metrics).sort(([a], [b]) => (b === leading) - (a === leading));
  return figures(shown.map(figure));
}

function scoredOn({ metrics: { validation } }) {
  if (!validation) return "Scored on the training rows.";
  if (validation.summary) return validation.summary;
  if (validation.method === "cv") return `Scored by ${validation.folds}-fold cross-validation.`;
  return `Scored on ${count(validation.rows, "held-out row")}.`;
}
