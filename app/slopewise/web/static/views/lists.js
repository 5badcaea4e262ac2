// Models, jobs and datasets: the newest of each on the home page, and all on a page of their own.

import { get, getAll, path } from "../lib/api.js";
import { allDatasets, datasetAddress, joinDatasets } from "../lib/datasets.js";
import { fill, h } from "../lib/dom.js";
import { count, listed, tally, words } from "../lib/format.js";
import { isActive, poll } from "../lib/jobs.js";
import { labelledScore } from "../lib/models.js";
import { onward } from "../lib/router.js";
import { settingsOf } from "../lib/spec.js";
import { actionForm, submitButton } from "../ui/actions.js";
import { checkbox, matches, searchInput } from "../ui/fields.js";
import { badge, card, pageHeader, statusBadge } from "../ui/panels.js";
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
    cell: ({ version, versions }) => h("div.row", version, versions.map(aliasBadges)),
  },
  { title: "Predicts", minor: true, cell: ({ target }) => h("span.cell", target ?? "a cluster") },
  { title: "Score", cell: labelledScore },
  CREATED,
];

const JOB_COLUMNS = [
  { title: "Name", cell: (job) => [link("jobs", job), h("small", settingsOf(job))] },
  { title: "Status", cell: ({ status }) => statusBadge(status) },
  CREATED,
];

const MODEL_OF_JOB = {
  title: "Model",
  cell: ({ model_id }) => model_id && h("a", { href: path`#/models/${model_id}` }, "Open"),
};

const datasetColumns = (address = datasetAddress) => [
  {
    title: "Name",
    cell: (dataset) => [
      h("a.name", { href: address(dataset) }, dataset.title),
      h(
        "small",
        [count(dataset.column_count, "column"), listed(dataset.changes)]
          .filter(Boolean)
          .join(" · "),
      ),
    ],
  },
  { title: "Rows", numeric: true, cell: ({ rows }) => tally(rows) },
  CREATED,
];

/** Every dataset, with a search and a way to join some. `address` says where one leads. */
export function datasetList(datasets, address = datasetAddress) {
  const ticked = new Set();
  const join = async () => {
    const arrive = onward();
    const joined = await joinDatasets(
      datasets
        .filter((each) => ticked.has(each))
        .map(({ id }) => id)
        .reverse(),
    );
    arrive(address(joined), `${joined.name} is ready.`);
  };
  const summary = h("span");
  const bar = actionForm(join, h("div.row", summary, submitButton("Join their rows")));
  Object.assign(bar, { hidden: true }).classList.add("pending");
  const tick = (dataset) => {
    const onchange = ({ target }) => {
      ticked[target.checked ? "add" : "delete"](dataset);
      bar.hidden = ticked.size < 2;
      summary.textContent = `${listed([...ticked].map(({ title }) => title))}, oldest first, as a new dataset.`;
    };
    return checkbox(ticked.has(dataset), { onchange, "aria-label": `Join ${dataset.title}` });
  };
  const columns = [
    ...datasetColumns(address),
    datasets.length > 1 && { title: "Join", numeric: true, cell: tick },
  ];
  return [
    searchable("Find a dataset", columns, datasets, ({ title, changes, id }) => [
      title,
      changes,
      id,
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
        recent("jobs", JOB_COLUMNS, items),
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
  const jobsPage = ({ items, next_cursor }) => [
    orNothing(items, () => table(JOB_COLUMNS.toSpliced(2, 0, MODEL_OF_JOB), items)),
    next_cursor && h("div", h("a.button", { href: path`#/jobs?cursor=${next_cursor}` }, "Older")),
  ];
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
  const draw = ({ items }) =>
    items.length > 0 &&
    card(
      { title: "Trained on it", actions },
      table(JOB_COLUMNS.toSpliced(2, 0, MODEL_OF_JOB), items, 3),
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
