// Several runs on one dataset, with their cost curves on one chart.

import { get, getAll, path } from "../lib/api.js";
import { trainingTable } from "../lib/datasets.js";
import { fill, h } from "../lib/dom.js";
import { listed, number, shorten } from "../lib/format.js";
import { historyOf, isActive, poll } from "../lib/jobs.js";
import { headline, scoreLabel } from "../lib/models.js";
import { remember } from "../lib/router.js";
import { differences, settingsOf } from "../lib/spec.js";
import { whileBusy } from "../ui/actions.js";
import { costCard } from "../ui/cost.js";
import { checkbox } from "../ui/fields.js";
import { badge, card, datasetLink, pageHeader, statusBadge } from "../ui/panels.js";
import { CREATED, table } from "../ui/table.js";

const FIRST_SHOWN = 5;

export async function compareView({ query, signal }) {
  const dataset = query.get("dataset");
  const listJobs = async () => (await get(path`v1/jobs?dataset_id=${dataset}`)).items;
  let [jobs, models, stored] = await Promise.all([
    listJobs(),
    getAll("v1/models"),
    trainingTable({ dataset_id: dataset }),
  ]);
  const chosen = new Set(
    query.has("job") ? query.getAll("job") : alike(jobs, query.get("like") ?? jobs[0]?.id),
  );
  const [runs, histories, list] = [[], new Map(), h("div")];
  const cost = costCard(runs);

  const draw = async () => {
    const shown = jobs.filter(({ id }) => chosen.has(id)).reverse();
    await Promise.all(shown.map((job) => catchUp(histories, job)));
    // A legend has room only for what sets a run apart, so its rarest settings come first.
    const describe = ({ spec }) => [purpose(spec), ...differences(spec)];
    const peers = (shown.length > 1 ? shown : jobs).map(describe);
    const sharers = (setting) => peers.filter((list) => list.includes(setting)).length;
    const run = (job) => {
      const own = describe(job)
        .filter((setting) => sharers(setting) < peers.length)
        .sort((a, b) => sharers(a) - sharers(b))
        .join(", ");
      const place = jobs.length - jobs.indexOf(job);
      const name = own ? `${place}. ${shorten(own, 34)}` : `Run ${place}`;
      return { name, colour: place - 1, history: histories.get(job.id).history };
    };
    runs.splice(0, runs.length, ...shown.map(run));
    cost.update("Tick runs below to draw their curves.");
  };
  const toggle = ({ id }, box) => {
    chosen[box.checked ? "add" : "delete"](id);
    remember([["dataset", dataset], ...[...chosen].map((id) => ["job", id])]);
    whileBusy(box, draw);
  };
  const showList = () => fill(list, runsTable(jobs, models, chosen, toggle));
  const update = async () => {
    const before = jobs.map(({ status }) => status).join();
    jobs = await listJobs();
    await draw();
    if (jobs.map(({ status }) => status).join() === before) return;
    models = await getAll("v1/models");
    showList();
  };
  showList();
  await draw();
  poll(() => jobs.some(isActive), update, signal);

  const another =
    jobs[0] &&
    h("a.button.primary", { href: path`#/datasets/${dataset}?job=${jobs[0].id}` }, "Add a run");
  const note = [
    "The cost includes the penalty, so judge runs with different penalties by their score.",
    "Runs are ranked only against those that were scored on the same unseen rows.",
  ];
  return [
    pageHeader({ title: "Compare runs", facts: [datasetLink(stored)], actions: another }),
    cost.element,
    card({ title: "Runs on this dataset", note }, list),
  ];
}

const purpose = ({ target }) => (target === null ? "Finds clusters" : `Predicts ${target}`);

/** The job, and the latest others with its target. */
function alike(jobs, id) {
  const { target } = jobs.find((job) => job.id === id)?.spec ?? {};
  const peers = jobs.filter(({ spec }) => spec.target === target);
  return [id, ...peers.slice(0, FIRST_SHOWN).map((job) => job.id)];
}

/** Fetches only the iterations that are new. Each attempt has a history of its own. */
async function catchUp(histories, { id, attempt }) {
  const known = histories.get(id);
  const history = known?.attempt === attempt ? known.history : [];
  const added = await historyOf(id, history.at(-1)?.iteration);
  histories.set(id, { attempt, history: history.concat(added) });
}

function runsTable(jobs, models, chosen, toggle) {
  const tick = (job) => {
    const box = checkbox(chosen.has(job.id), { onchange: () => toggle(job, box) });
    return h("label.check", box, number(jobs.length - jobs.indexOf(job)));
  };
  const byId = new Map(models.map((model) => [model.id, model]));
  const scored = jobs.flatMap(({ spec, model_id }) =>
    byId.has(model_id) ? { spec, model: byId.get(model_id) } : [],
  );
  const places = ranks(scored);
  const score = ({ model_id, spec, status }) => {
    const model = byId.get(model_id);
    if (!model) return model_id ? h("span.muted", "Model deleted") : statusBadge(status);
    return [
      h("a", { href: path`#/models/${model.id}` }, headline(model, spec).text),
      h("small", scoreLabel(model)),
    ];
  };
  const rank = ({ model_id }) => {
    const { place, among } = places.get(model_id) ?? {};
    if (!place) return h("span.muted", "–");
    return [
      badge(`${place} of ${among.length}`, place === 1 ? "succeeded" : "plain"),
      among.length < places.size &&
        h("small", `runs ${listed(among.map(runOf).sort((a, b) => a - b))}`),
    ];
  };
  const runOf = ({ id }) => jobs.length - jobs.findIndex((job) => job.model_id === id);
  const columns = [
    { title: "Run", cell: tick },
    {
      title: "Settings",
      cell: (job) => [
        h("a.name", { href: path`#/jobs/${job.id}` }, settingsOf(job)),
        h("small", purpose(job.spec), " · ", job.name),
      ],
    },
    { title: "Outcome", cell: score },
    { title: "Rank", cell: rank },
    CREATED,
  ];
  return table(columns, jobs);
}

/** By model: its place `among` those whose headline measures the same thing on the same rows. */
function ranks(runs) {
  const contest = ({ spec, model }) => {
    const { method, folds, rows, order_by, group_by } = model.metrics.validation;
    const split = [method, folds, rows, order_by, group_by, spec.validation.dataset_id, spec.seed];
    const family = [spec.family, spec.power, spec.quantile];
    const weighting = [spec.weight_column, spec.exposure_column, spec.class_weight];
    return JSON.stringify([model.target, headline(model, spec).key, family, split, weighting]);
  };
  const validated = runs.filter(
    ({ model, spec }) => model.metrics.validation && headline(model, spec).value !== null,
  );
  const contests = [...Map.groupBy(validated, contest).values()].filter(({ length }) => length > 1);
  return new Map(
    contests.flatMap((rivals) => {
      const among = rivals.map(({ model }) => model);
      const merit = ({ model, spec }) => headline(model, spec).merit;
      const ahead = (run) => rivals.filter((other) => merit(other) > merit(run));
      return rivals.map((run) => [run.model.id, { place: ahead(run).length + 1, among }]);
    }),
  );
}
