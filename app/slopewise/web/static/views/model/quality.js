// Predictions against the truth.

import { chart } from "../../charts/chart.js";
import {
  againstActualFigure,
  calibrationFigure,
  liftFigure,
  residualsFigure,
  rocFigure,
  tenthsFigure,
} from "../../charts/quality.js";
import { path, post } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { count, percent, shorten, tally } from "../../lib/format.js";
import { mayWrite } from "../../lib/key.js";
import { fairestMetrics, hasScorePerClass, meanOf, modelUrl, targetOf } from "../../lib/models.js";
import { card } from "../../ui/panels.js";
import { deferred, empty } from "../../ui/states.js";

// Scoring more rows than this is work that a visit to the page should not start by itself.
const MOST_ROWS_UNASKED = 250_000;
const MOST_CLASSES_DRAWN = 40;

/** The overview's card, on the training table. Its confusion matrix is the fairest one there is. */
export function qualityCard(model, dataset) {
  const { confusion: counts } = fairestMetrics(model);
  const matrix =
    counts &&
    confusion(
      model,
      counts,
      model.metrics.validation ? "On the validation rows." : "On the training rows.",
    );
  const load = async () => {
    const result = await post(modelUrl(model, "evaluate"), { dataset_id: dataset.id });
    return qualityPanels(model, result, "On the training rows, which flatter it.", matrix);
  };
  const actions = h("a.button", { href: path`#/models/${model.id}/evaluate` }, "Try other rows");
  // Scoring the table is more than a key for reading may ask.
  const body =
    dataset && (mayWrite() || !matrix)
      ? deferred(() => unlessLarge(dataset, load))
      : (matrix ?? empty("The training table is not here."));
  return card({ title: "Against the truth", actions }, body);
}

export function unlessLarge({ rows }, load) {
  if (rows <= MOST_ROWS_UNASKED) return load();
  const onclick = () => fill(slot, deferred(load));
  const slot = h("div", h("button", { type: "button", onclick }, `Score ${count(rows, "row")}`));
  return slot;
}

/** `rows` is a sentence that says which they are. */
export function qualityPanels(model, { metrics, curves }, rows, matrix) {
  const { roc, calibration, lift, actual_vs_expected: tenths, predicted_vs_actual: pairs } = curves;
  const [errors, target] = [curves.residuals, targetOf(model)];
  const liftPanel = () =>
    lift &&
    plotted(
      "Lift",
      `${rows} Higher is better.`,
      liftFigure(lift, model.positive_class ?? model.target, model.exposure_column),
    );
  const tenthsPanel = () =>
    tenths && plotted("Actual against expected", rows, tenthsFigure(tenths, meanOf(model)));
  const byClass = hasScorePerClass(model) ? " Each colour is one class against the rest." : "";
  const diluted = hasScorePerClass(model)
    ? " A group is a tenth of all rows, so the dots of a class with fewer stay low, however sure the model is."
    : "";
  const kinds = {
    classes: () => [
      model.classes.length <= 8 && (matrix ?? confusion(model, metrics.confusion, rows)),
      plotted("ROC curve", rows + byClass, rocFigure(roc ?? [])),
      plotted(
        "Calibration",
        `${rows}${byClass} A dot is the mean of a group of rows, and is best on the diagonal.${diluted}`,
        calibrationFigure(calibration),
      ),
      liftPanel(),
      model.classes.length > 8 && (matrix ?? confusion(model, metrics.confusion, rows)),
    ],
    // Single counts are mostly chance, so only their totals say much.
    counts: () => [tenthsPanel(), liftPanel()],
    amounts: () => [
      plotted("Predicted against actual", rows, againstActualFigure(pairs, target)),
      plotted("Errors", "Best when narrow and centred on zero.", residualsFigure(errors, target)),
      model.link === "log" && [tenthsPanel(), liftPanel()],
    ],
  };
  // The service also chooses Poisson's loss for amounts whose effects multiply.
  const isChosen = model.spec?.family === "auto" && !model.exposure_column;
  const isCount = ["poisson", "tweedie"].includes(model.family) && !isChosen;
  return h("div.columns", kinds[model.classes ? "classes" : isCount ? "counts" : "amounts"]());
}

const panel = (title, note, body) =>
  h("div.stack.tight", h("div", h("h3", title), h("small", note)), body);

const plotted = (title, note, figure) => panel(title, note, chart(title, figure));

function confusion({ classes }, counts, note) {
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
  const element = panel(
    "Confusion matrix",
    `${note} Columns are predictions.`,
    h("div.scroll", grid),
  );
  element.classList.toggle("wide", classes.length > 8);
  return element;
}
