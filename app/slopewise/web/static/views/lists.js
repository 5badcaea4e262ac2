// Models, jobs and datasets: the newest of each on the home page, and all on a page of their own.

import { get, getAll, path } from "../lib/api.js";
import { allDatasets, datasetAddress, datasetTitle, joinDatasets } from "../lib/datasets.js";
import { fill, h } from "../lib/dom.js";
import { count, listed, tally, words } from "../lib/format.js";
import { isActive, poll } from "../lib/jobs.js";
import { labelledScore } from "../lib/models.js";
import { onward } from "../lib/router.js";
import { settingsOf } from "../lib/spec.js";
import { actionForm, submitButton } from "../ui/actions.js";
import { checkbox, matches, searchInput } from "../ui/fields.js";
import { badge, card, datasetLink, pageHeader, statusBadge } from "../ui/panels.js";
import { empty } from "../ui/states.js";
import { CREATED, table } from "../ui/table.js";

const RECENT = 5;
const PAGE = 50;
const NOTHING = {
  models: "No models yet. Upload a table, pick a target and press Train.",
  jobs: "No jobs yet. Each training run appears here.",
  datasets: "No datasets yet. Each table that you upload appears here.",
};

const link = (kind, { id, name }) => h("a.name", { href: path`#/${kind}/${id}` }, name);
const aliasBadges = ({ version, aliases }) =>
  aliases.map((alias) => badge(`${alias}: ${version}`, "alias"));

const MODEL_COLUMNS = [
  { title: "Name", cell: (model) => link("models", model) },
  {
    title: "Version",
    cell: ({ version, candidate, versions }) =>
      h("div.row", version, candidate && badge("Candidate"), versions.map(aliasBadges)),
  },
  { title: "Predicts", minor: true, cell: ({ target }) => h("span.cell", target ?? "a cluster") },
  { title: "Score", cell: labelledScore },
  CREATED,
];

/** A job outlives its table and its model, so each is linked only if it is among those given. */
function jobColumns({ datasets, models }) {
  const among = (items, id) => items.find((item) => item.id === id);
  const name = (job) => [
    link("jobs", job),
    h("small", datasets && [datasetLink(among(datasets, job.dataset_id)), " · "], settingsOf(job)),
  ];
  const model = ({ model_id }) =>
    among(models, model_id)
      ? h("a", { href: path`#/models/${model_id}` }, "Open")
      : model_id && h("span.muted", "Deleted");
  return [
    { title: "Name", cell: name },
    { title: "Status", cell: ({ status }) => statusBadge(status) },
    models && { title: "Model", cell: model },
    CREATED,
  ];
}

const datasetColumns = (address = datasetAddress) => [
  {
    title: "Name",
    cell: (dataset) => [
      h("a.name", { href: address(dataset) }, datasetTitle(dataset)),
      h("small", count(dataset.column_count, "column")),
    ],
  },
  { title: "Rows", numeric: true, cell: ({ rows }) => tally(rows) },
  CREATED,
];

/** Every dataset, with a search and a way to join some. `address` says where one leads. */
export function datasetList(datasets, address = datasetAddress) {
  const ticked = new Set();
  const join = async (force) => {
    const arrive = onward();
    const joined = await joinDatasets(
      datasets
        .filter((each) => ticked.has(each))
        .map(({ id }) => id)
        .reverse(),
      force,
    );
    arrive(address(joined), `${datasetTitle(joined)} is ready.`);
  };
  const summary = h("span");
  const bar = actionForm(join, h("div.row", summary, submitButton("Join their rows")));
  Object.assign(bar, { hidden: true }).classList.add("pending");
  const tick = (dataset) => {
    const onchange = ({ target }) => {
      ticked[target.checked ? "add" : "delete"](dataset);
      bar.hidden = ticked.size < 2;
      summary.textContent = `${listed([...ticked].map(datasetTitle))}, oldest first, as a new dataset.`;
    };
    return checkbox(ticked.has(dataset), {
      onchange,
      "aria-label": `Join ${datasetTitle(dataset)}`,
    });
  };
  const columns = [
    ...datasetColumns(address),
    datasets.length > 1 && { title: "Join", numeric: true, cell: tick },
  ];
  return [
    searchable("Find a dataset", columns, datasets, (dataset) => [
      datasetTitle(dataset),
      dataset.id,
    ]),
    bar,
  ];
}

export async function recentLists(signal) {
  const recent = (kind, columns, items) => {
    const actions = items.length > RECENT && h("a", { href: `#/${kind}` }, "See all");
    const list = items.length > 0 ? table(columns, items.slice(0, RECENT)) : empty(NOTHING[kind]);
    return card({ title: words(kind), actions }, list);
  };
  const draw = async ({ items }) => {
    const [named, stored] = await Promise.all([newestVersions(), allDatasets()]);
    return [
      recent("models", MODEL_COLUMNS, named),
      h(
        "div.columns",
        recent("jobs", jobColumns({ datasets: stored }), items),
        recent("datasets", datasetColumns(), stored),
      ),
    ];
  };
  return liveJobs({ limit: RECENT + 1 }, draw, signal);
}

export async function listView({ params: [kind], query, signal }) {
  const actions = h("a.button.primary", { href: "#/" }, "Upload a table");
  const orNothing = (items, draw) =>
    h("div.card", items.length > 0 ? draw(items) : empty(NOTHING[kind]));
  const jobsPage = async ({ items, next_cursor }) => {
    const [datasets, models] = await Promise.all([allDatasets(), getAll("v1/models")]);
    return [
      orNothing(items, () => table(jobColumns({ datasets, models }), items)),
      next_cursor && h("div", h("a.button", { href: path`#/jobs?cursor=${next_cursor}` }, "Older")),
    ];
  };
  const modelList = (models) =>
    searchable("Find a model", MODEL_COLUMNS, models, ({ name, target }) => [name, target]);
  const lists = {
    models: async () => orNothing(await newestVersions(), modelList),
    datasets: async () => orNothing(await allDatasets(), datasetList),
    jobs: () => liveJobs({ limit: PAGE, cursor: query.get("cursor") ?? "" }, jobsPage, signal),
  };
  return [pageHeader({ title: words(kind), actions }), await lists[kind]()];
}

/** The newest jobs on a dataset, if it has any. */
export function runsCard({ id }, signal) {
  const actions = h("a.button", { href: path`#/compare?dataset=${id}` }, "Compare runs");
  const draw = async ({ items }) =>
    items.length > 0 &&
    card(
      { title: "Trained on it", actions },
      table(jobColumns({ models: await getAll("v1/models") }), items, 3),
    );
  return liveJobs({ dataset_id: id }, draw, signal);
}

/** Draws a page of jobs, and again whenever one of them changes its status. */
async function liveJobs(query, draw, signal) {
  const slot = h("div.stack.optional");
  let [jobs, shown] = [[], null];
  const update = async () => {
    const page = await get(`v1/jobs?${new URLSearchParams(query)}`);
    const states = page.items.map(({ id, status }) => id + status).join();
    if (states !== shown) fill(slot, await draw(page));
    [jobs, shown] = [page.items, states];
  };
  await update();
  poll(() => jobs.some(isActive), update, signal);
  return slot;
}

async function newestVersions() {
  const byName = Map.groupBy(await getAll("v1/models"), ({ name }) => name);
  return [...byName.values()].map((versions) => ({ ...versions[0], versions }));
}

function searchable(label, columns, items, wordsOf) {
  const slot = h("div");
  const show = (search) => {
    const found = items.filter((item) => matches(wordsOf(item).join(" "), search));
    return fill(slot, found.length > 0 ? table(columns, found, PAGE) : empty("Nothing matches."));
  };
  return [
    items.length > RECENT && searchInput(label, ({ target }) => show(target.value)),
    show(""),
  ];
}
