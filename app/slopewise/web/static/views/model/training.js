import { chart } from "../../charts/chart.js";
import {
  learningCurveFigure,
  pathLossFigure,
  pathWeightsFigure,
  surfaceFigure,
} from "../../charts/cost.js";
import { get, nullIfGone, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { changeWriterOf, compact, number, percent, seconds } from "../../lib/format.js";
import { historyOf } from "../../lib/jobs.js";
import { addsTimes, hasScorePerClass, modelUrl, targetOf } from "../../lib/models.js";
import { SOLVERS } from "../../lib/settings.js";
import { termText } from "../../lib/steps.js";
import { switcher } from "../../ui/choosers.js";
import { costCard } from "../../ui/cost.js";
import { card, figures } from "../../ui/panels.js";
import { retrainAddress } from "../train/start.js";

const ENDINGS = {
  tolerance: "Converged",
  exact: "Solved exactly",
  precision: "Converged",
  max_iterations: "Stopped at the limit",
};

const PENALTIES = { 0: ["Ridge", "Shrinks every weight"], 1: ["Lasso", "Drops weak terms"] };

const EXECUTORS = { memory: "Rows in memory", stream: "Rows streamed", dask: "Rows on Dask" };

export async function training(model) {
  const { job_id, dataset_id } = model;
  const [history, penalties, surface] = await Promise.all([
    job_id && historyOf(job_id).catch(nullIfGone),
    model.has_path && get(modelUrl(model, "path")),
    model.has_surface && get(modelUrl(model, "surface")),
  ]);
  const compare = h(
    "a.button",
    { href: path`#/compare?dataset=${dataset_id}&like=${job_id}` },
    "Compare runs",
  );
  return [
    card(
      { title: "Fit", note: model.task !== "clustering" && fitNote(model) },
      fitFigures(model, history),
    ),
    history && costCard([{ history }], compare).element,
    model.task !== "clustering" && learningCard(model),
    surface && surfaceCard(surface),
    penalties && pathCard(model, penalties),
  ];
}

/** The cost is in the solver's units, which a reader cannot guess. */
function fitNote({ classes, family, penalty, target_clock }) {
  const losses = { gaussian: "half the mean squared error", quantile: "the mean pinball loss" };
  const loss = classes ? "the mean log loss" : (losses[family] ?? "half the mean deviance");
  return [
    "Training looks for the weights with the lowest cost.",
    penalty?.strength
      ? `Here that is ${loss} plus a penalty, which holds weights near zero so that the model does not learn noise.`
      : `Here that is ${loss}.`,
    target_clock && "The solver counts times in seconds.",
  ];
}

function fitFigures(model, history) {
  const { fit, penalty, metrics } = model;
  const start = history?.[0]?.kind === "start" && history[0].cost;
  const fall = start > fit.cost && `${percent(1 - fit.cost / start)} below where it started`;
  const error = changeWriterOf(targetOf(model))(metrics.train.rmse);
  return figures([
    isSquared(model) && ["Typical error", error, "Root mean square, in training"],
    ["Final cost", compact(fit.cost), fall],
    penalty && penaltyFigure(penalty),
    ["Solver", SOLVERS[fit.solver] ?? fit.solver, EXECUTORS[fit.executor]],
    ["Iterations", number(fit.iterations), ENDINGS[fit.stopped]],
    ["Time", seconds(fit.seconds)],
  ]);
}

function penaltyFigure({ strength, l1_ratio }) {
  if (strength === 0) return ["Penalty", "None"];
  const [kind, does] = PENALTIES[l1_ratio] ?? ["Elastic net", `L1 ratio ${number(l1_ratio, 2)}`];
  return ["Penalty", kind, [h("div", does), h("div", `Strength ${number(strength, 3)}`)]];
}

const isSquared = ({ task, family }) => task === "regression" && family === "gaussian";

/** Half a squared error means nothing to a reader, so charts give an error in the target's units. */
function measureOf(model) {
  const duration = addsTimes(model) && (isSquared(model) || model.family === "quantile");
  return isSquared(model)
    ? { name: "Typical error", duration, of: (loss) => loss && Math.sqrt(2 * loss) }
    : { name: "Loss", duration, of: (loss) => loss };
}

function learningCard(model) {
  const title = "Learning curve";
  if (model.learning_curve.length === 0) {
    const href = retrainAddress(model, { change: JSON.stringify({ learning_curve: true }) });
    const note = "It shows whether more rows would help, by fitting again on fewer.";
    return card({ title, note, actions: h("a.button", { href }, "Retrain with one") });
  }
  const note =
    "While the validation line is still falling, more rows would help. If the lines meet high up, more terms would.";
  const figure = learningCurveFigure(model.learning_curve, measureOf(model));
  return card({ title, note }, chart(title, figure));
}

function surfaceCard(surface) {
  const title = "Path of descent";
  const note = "Each ring is one level of cost, over the two weights of the scaled features.";
  return card({ title, note }, chart(title, surfaceFigure(surface), "large"));
}

function pathCard(model, penalties) {
  const { strength } = model.penalty;
  const outputs = hasScorePerClass(model) ? model.classes : [""];
  const terms = penalties.terms.map((term) => termText(term, model.inputs));
  const weightsFor = (output) =>
    pathWeightsFigure({ ...penalties, terms }, output, strength, { duration: addsTimes(model) });
  const [chooser, weights] = switcher("Weights for", outputs, (output) =>
    chart("Weights by penalty strength", weightsFor(output)),
  );
  const losses = pathLossFigure(penalties, strength, measureOf(model));
  const loss = chart("Validation loss by penalty strength", losses);
  const note =
    "Too weak a penalty learns noise, and too strong a one misses real effects. The dashed line marks the strength chosen.";
  return card(
    { title: "Regularisation path", note, actions: chooser },
    h("div.columns", loss, weights),
  );
}
