// Several runs on one dataset, with their cost curves on one chart.

import { get, getAll, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number, shorten } from "../lib/format.js";
import { historyOf, isActive, poll, settingsOf } from "../lib/jobs.js";
import { headline } from "../lib/models.js";
import { remember } from "../lib/router.js";
import { whileBusy } from "../ui/actions.js";
import { costCard } from "../ui/cost.js";
import { checkbox } from "../ui/fields.js";
import { card, pageHeader, statusBadge } from "../ui/panels.js";
import { CREATED, table } from "../ui/table.js";

const FIRST_SHOWN = 5;

export async function compareView({ query, signal }) {
  const dataset = query.get("dataset");
  const listJobs = async () => (await get(path`v1/jobs?dataset_id=${dataset}`)).items;
  let [jobs, models] = await Promise.all([listJobs(), getAll("v1/models")]);
  const chosen = new Set(query.has("like") ? alike(jobs, query.get("like")) : query.getAll("job"));
  const [runs, histories, list] = [[], new Map(), h("div")];
  const cost = costCard(runs);

  const draw = async () => {
    const shown = jobs.filter(({ id }) => chosen.has(id)).reverse();
    await Promise.all(shown.map((job) => catchUp(histories, job)));
    const run = (job) => {
      const place = jobs.length - jobs.indexOf(job);
      const name = `${place}. ${shorten(settingsOf(job), 40)}`;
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
  const note =
    "The cost includes the penalty, so judge runs with different penalties by their score.";
  return [
    pageHeader({ title: "Compare runs", actions: another }),
    cost.element,
    card({ title: "Runs on this dataset", note }, list),
  ];
}

/** The job, and the latest others with its target. A failed run would dwarf their curves. */
function alike(jobs, id) {
  const { target } = jobs.find((job) => job.id === id)?.spec ?? {};
  const peers = jobs.filter(({ spec, status }) => spec.target === target && status !== "failed");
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
  const score = ({ model_id }) => {
    const model = models.find(({ id }) => id === model_id);
    return model && h("a", { href: path`#/models/${model.id}` }, headline(model));
  };
  const columns = [
    { title: "Run", cell: tick },
    {
      title: "Settings",
      cell: (job) => [
        h("a.name", { href: path`#/jobs/${job.id}` }, settingsOf(job)),
        h("small", job.name),
      ],
    },
    { title: "Status", cell: ({ status }) => statusBadge(status) },
    { title: "Score", cell: score },
    CREATED,
  ];
  return table(columns, jobs);
}
