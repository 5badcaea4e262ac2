import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { fairestMetrics, metricsOf, thresholdRule } from "../lib/models.js";
import { card, figures } from "./panels.js";

/** A model's metrics, each beside the baseline's and the training rows'. */
export function metricsCard(model, actions) {
  const { train, validation, baseline } = model.metrics;
  const beside = [["Baseline", baseline], validation && ["Training", train]];
  const note = [
    scoredOn(model),
    baseline && "The baseline gives every row the same answer.",
    model.positive_class !== null && thresholdRule(model),
  ];
  return card(
    { title: "Metrics", note, actions },
    metricFigures(model.task, fairestMetrics(model), beside),
  );
}

/** `beside` is a list of `[label, metrics]` to compare with. */
export function metricFigures(task, metrics, beside = []) {
  const others = beside.filter((other) => other?.[1]);
  const figure = ([key, label, format]) => [
    label,
    format(metrics[key]),
    others.map(([name, other]) => h("div", `${name} ${format(other[key])}`)),
  ];
  return figures(metricsOf(task, metrics).map(figure));
}

function scoredOn({ metrics: { validation } }) {
  if (!validation) return "Scored on the training rows.";
  if (validation.summary) return validation.summary;
  if (validation.method === "cv") return `Scored by ${validation.folds}-fold cross-validation.`;
  return `Scored on ${count(validation.rows, "held-out row")}.`;
}
