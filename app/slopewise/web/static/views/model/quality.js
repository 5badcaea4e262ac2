// Predictions against the truth, on the training table or any other.

import { chart } from "../../charts/chart.js";
import { againstActualFigure, residualsFigure, rocFigure } from "../../charts/quality.js";
import { post } from "../../lib/api.js";
import { allDatasets } from "../../lib/datasets.js";
import { fill, h } from "../../lib/dom.js";
import { count, percent, shorten, tally } from "../../lib/format.js";
import { fairestMetrics, modelUrl } from "../../lib/models.js";
import { datasetMenu } from "../../ui/choosers.js";
import { metricFigures, scoredOn } from "../../ui/metrics.js";
import { card, findings } from "../../ui/panels.js";
import { deferred, empty } from "../../ui/states.js";

// Scoring more rows than this is work that a visit to the page should not start by itself.
const MOST_ROWS_UNASKED = 250_000;
const MOST_CLASSES_DRAWN = 40;

export async function quality(model, own) {
  const others = (await allDatasets()).filter(({ id }) => id !== own?.id);
  const menu = datasetMenu(others, null, own ? "The training table" : "Choose a dataset…");
  const charts = h("div");
  const show = () =>
    fill(
      charts,
      deferred(() => scored(model, others.find(({ id }) => id === menu.read()) ?? own)),
    );
  Object.assign(menu.input, { ariaLabel: "Dataset to score", onchange: show });
  return card({ title: "Against the truth", actions: menu.element }, show());
}

function scored(model, dataset) {
  if (!dataset) {
    return [
      empty(
        "The training table is not here. Upload a table with the answers, then choose it above.",
      ),
      model.classes && confusion(model, fairestMetrics(model), scoredOn(model)),
    ];
  }
  if (dataset.rows <= MOST_ROWS_UNASKED) return evaluation(model, dataset);
  const onclick = () =>
    fill(
      slot,
      deferred(() => evaluation(model, dataset)),
    );
  const slot = h("div", h("button", { onclick }, `Score ${count(dataset.rows, "row")}`));
  return slot;
}

async function evaluation(model, dataset) {
  const result = await post(modelUrl(model, "evaluate"), { dataset_id: dataset.id });
  const { metrics, curves } = result;
  const isOwn = dataset.id === model.dataset_id;
  const rows = `On ${dataset.title ?? dataset.name}${isOwn ? ", which the model learnt from" : ""}.`;
  const panels = model.classes
    ? [
        plotted("ROC curve", rows, rocFigure(curves.roc ?? [])),
        isOwn
          ? confusion(model, fairestMetrics(model), scoredOn(model))
          : confusion(model, metrics, rows),
      ]
    : [
        plotted(
          "Predicted against actual",
          rows,
          againstActualFigure(curves.predicted_vs_actual, model.target),
        ),
        plotted(
          "Errors",
          "Best when narrow and centred on zero.",
          residualsFigure(curves.residuals),
        ),
      ];
  return [
    !isOwn && [findings(result.findings), metricFigures(model.task, metrics)],
    h(model.classes?.length > 8 ? "div.stack" : "div.columns", panels),
  ];
}

const panel = (title, note, body) =>
  h("div.stack.tight", h("div", h("h3", title), h("small", note)), body);

const plotted = (title, note, figure) => panel(title, note, chart(title, figure));

function confusion({ classes }, { confusion: counts }, note) {
  if (!counts || classes.length > MOST_CLASSES_DRAWN) {
    return panel("Confusion matrix", note, empty("There are too many classes to draw."));
  }
  const heading = (scope) => (label) =>
    h("th", { scope, title: String(label) }, shorten(String(label), 14));
  const line = (row, actual) => {
    const total = row.reduce((sum, rows) => sum + rows) || 1;
    const cell = (rows, predicted) => {
      const title = `${percent(rows / total)} of ${classes[actual]} predicted as ${classes[predicted]}`;
      const style = `--share: ${rows / total}`;
      return h(
        actual === predicted ? "td.right" : "td",
        { title, style },
        h(rows ? "span" : "span.muted", tally(rows)),
      );
    };
    return h("tr", heading("row")(classes[actual]), row.map(cell));
  };
  const grid = h(
    classes.length > 8 ? "table.confusion.crowded" : "table.confusion",
    { style: `--classes: ${classes.length}` },
    h("thead", h("tr", h("th", "Actual ↓"), classes.map(heading("col")))),
    h("tbody", counts.map(line)),
  );
  return panel("Confusion matrix", `Columns are predictions. ${note}`, h("div.scroll", grid));
}
