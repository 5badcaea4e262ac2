import { chart } from "../../charts/chart.js";
import {
  learningCurveFigure,
  pathLossFigure,
  pathWeightsFigure,
  surfaceFigure,
} from "../../charts/cost.js";
import { get, nullIfGone, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { number, seconds } from "../../lib/format.js";
import { historyOf } from "../../lib/jobs.js";
import { hasScorePerClass, modelUrl } from "../../lib/models.js";
import { SOLVERS } from "../../lib/settings.js";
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
    card({ title: "Fit", note: model.task !== "clustering" && costNote(model) }, fitFigures(model)),
    history && costCard([{ history }], compare).element,
    model.task !== "clustering" && learningCard(model),
    surface && surfaceCard(surface),
    penalties && pathCard(model, penalties),
  ];
}

/** The figures of this tab are in the solver's units, which a reader cannot guess. */
function costNote({ classes, family }) {
  const losses = { gaussian: "half the mean squared error", quantile: "the mean pinball loss" };
  const loss = classes ? "the mean log loss" : (losses[family] ?? "half the mean deviance");
  return `The loss on this tab is ${loss}, as the solver sees it. The cost adds the penalty to it.`;
}

function fitFigures({ fit, penalty }) {
  return figures([
    ["Solver", SOLVERS[fit.solver] ?? fit.solver, EXECUTORS[fit.executor]],
    ["Iterations", number(fit.iterations), ENDINGS[fit.stopped]],
    ["Final cost", number(fit.cost)],
    penalty && ["Penalty strength", number(penalty.strength, 3), penaltyKind(penalty)],
    ["Time", seconds(fit.seconds)],
  ]);
}

function penaltyKind({ strength, l1_ratio }) {
  if (strength === 0) return "No penalty";
  return { 0: "Ridge", 1: "Lasso" }[l1_ratio] ?? `Elastic net, L1 ratio ${number(l1_ratio, 2)}`;
}

function learningCard(model) {
  const title = "Learning curve";
  if (model.learning_curve.length === 0) {
    const href = retrainAddress(model, { change: JSON.stringify({ learning_curve: true }) });
    const note = "It shows whether more rows would help, by fitting again on fewer.";
    return card({ title, note, actions: h("a.button", { href }, "Retrain with one") });
  }
  const note =
    "While the validation loss is still falling, more rows would help. If the lines meet high up, more terms would.";
  return card({ title, note }, chart(title, learningCurveFigure(model.learning_curve)));
}

function surfaceCard(surface) {
  const title = "Path of descent";
  const note = "Each ring is one level of cost, over the two weights of the scaled features.";
  return card({ title, note }, chart(title, surfaceFigure(surface), "large"));
}

function pathCard(model, penalties) {
  const { strength } = model.penalty;
  const outputs = hasScorePerClass(model) ? model.classes : [""];
  const [chooser, weights] = switcher("Weights for", outputs, (output) =>
    chart("Weights by penalty strength", pathWeightsFigure(penalties, output, strength)),
  );
  const loss = chart("Validation loss by penalty strength", pathLossFigure(penalties, strength));
  const note = "A stronger penalty shrinks the weights. The dashed line marks the strength chosen.";
  return card(
    { title: "Regularisation path", note, actions: chooser },
    h("div.columns", loss, weights),
  );
}
