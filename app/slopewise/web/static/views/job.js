// One job, live: its progress and cost curve, and then its outcome.

import { get, nullIfGone, path, post } from "../lib/api.js";
import { trainingTable } from "../lib/datasets.js";
import { fill, h } from "../lib/dom.js";
import { ago, number, percent, seconds } from "../lib/format.js";
import { follow, historyOf, isActive, poll } from "../lib/jobs.js";
import { modelAddress } from "../lib/models.js";
import { DEFAULTS, settingsOf } from "../lib/spec.js";
import { actionButton, deleteButton } from "../ui/actions.js";
import { costCard } from "../ui/cost.js";
import { metricsCard } from "../ui/metrics.js";
import { datasetLink, pageHeader, statusBadge } from "../ui/panels.js";
import { deferred, problem } from "../ui/states.js";
import { modelFindings } from "./model/remedies.js";

const STAGES = {
  preparing: "Preparing the table",
  searching: "Searching for curves and interactions",
  validating: "Validating",
  fitting: "Fitting",
  scoring: "Scoring",
};

export async function jobView({ params: [id], query, signal }) {
  const job = await get(path`v1/jobs/${id}`);
  const [dataset, history] = await Promise.all([
    trainingTable(job),
    isActive(job) ? [] : historyOf(id),
  ]);
  const run = { job, history };
  const compare = path`#/compare?dataset=${job.dataset_id}&like=${id}`;
  const cost = costCard([run], h("a.button", { href: compare }, "Compare runs"));
  const [top, meter] = [h("div.stack"), progressMeter()];
  let status;
  const update = (isConnected) => {
    if (run.job.status !== status)
      fill(top, header(run.job, dataset), isActive(run.job) ? meter.element : outcome(run.job));
    status = run.job.status;
    // A job that was started from a model's page leads back to the same tab of its own model.
    if (status === "succeeded" && query.has("then") && !signal.aborted)
      location.replace(modelAddress({ id: run.job.model_id }, query.get("then")));
    meter.show(run, isConnected);
    cost.update(isActive(run.job) ? "The curve starts when the final fit does." : undefined);
  };
  update(true);
  follow(run, signal, update).catch((error) => {
    if (error.status !== 404) return fill(meter.element, problem(error));
    run.job.status = "deleted";
    update(true);
  });
  // The stream does not say why a job is kept waiting.
  const askWhy = async () => {
    if (run.job.status !== "queued") return;
    run.job.waiting_for = (await get(path`v1/jobs/${id}`)).waiting_for;
    meter.show(run, true);
  };
  poll(() => isActive(run.job), askWhy, signal);
  return [top, cost.element];
}

function header(job, dataset) {
  const url = path`v1/jobs/${job.id}`;
  const table = path`#/datasets/${job.dataset_id}`;
  const consequences = h(
    "p.muted",
    "Its cost history goes with it.",
    job.model_id && " Its model stays.",
  );
  const { started_at, finished_at } = job;
  return pageHeader({
    kind: "Training job",
    title: job.name,
    badges: h("span", { role: "status" }, statusBadge(job.status)),
    facts: [
      job.spec.target === null ? "Finds clusters" : ["Predicts ", h("strong", job.spec.target)],
      datasetLink(dataset),
      settingsOf(job),
      `Created ${ago(job.created_at)}`,
      started_at &&
        finished_at &&
        `Ran for ${seconds((new Date(finished_at) - new Date(started_at)) / 1000)}`,
    ],
    actions: job.status !== "deleted" && [
      h("a.button", { href: table + path`?job=${job.id}` }, "Adjust and retrain"),
      isActive(job)
        ? actionButton("Cancel", () => post(`${url}/cancel`))
        : deleteButton("this job", () => ({ url, consequences })),
    ],
  });
}

function progressMeter() {
  const [stage, detail] = [h("strong"), h("span.muted")];
  const bar = h("progress", { "aria-label": "Progress" });
  const show = ({ job, history }, isConnected) => {
    const last = history.at(-1);
    const waiting = job.waiting_for?.detail ?? "Waiting for a worker";
    const doing = job.status === "queued" ? waiting : (STAGES[job.stage] ?? "Starting");
    stage.textContent = isConnected ? doing : "Connection lost. Trying again…";
    detail.textContent = [
      percent(job.progress),
      last && `iteration ${number(last.iteration)}`,
      last && `cost ${number(last.cost, 6)}`,
    ]
      .filter(Boolean)
      .join(" · ");
    bar.value = job.progress;
  };
  return { element: h("div.card", h("div.row", stage, detail), bar), show };
}

function outcome({ status, error, model_id }) {
  if (status === "failed") return problem({ message: error.detail });
  if (status === "deleted") return h("p.notice", "This job has been deleted.");
  if (status === "cancelled") return h("p.notice", "This job was cancelled, so it made no model.");
  return deferred(async () => {
    const model = model_id && (await get(path`v1/models/${model_id}`).catch(nullIfGone));
    if (!model) return h("p.notice", "This job's model has been deleted.");
    const open = h("a.button.primary", { href: path`#/models/${model.id}` }, "Open the model");
    return [modelFindings(model), unusedFolds(model), metricsCard(model, open)];
  });
}

function unusedFolds({ spec, metrics: { validation } }) {
  const asked = spec.validation.folds;
  const isUsed = validation?.method === "cv" && validation.folds === asked;
  return (
    asked !== DEFAULTS["validation.folds"] &&
    !isUsed &&
    h("p.notice", `The ${asked} folds that were asked for were not used to score it.`)
  );
}
