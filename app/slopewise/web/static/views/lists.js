// Models, jobs and datasets: the newest of each on the home page, and all on a page of their own.

import { get, getAll, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, number, words } from "../lib/format.js";
import { isActive, poll, settingsOf } from "../lib/jobs.js";
import { headline } from "../lib/models.js";
import { badge, card, pageHeader, statusBadge } from "../ui/panels.js";
import { empty } from "../ui/states.js";
import { CREATED, table } from "../ui/table.js";

const RECENT = 5;
const PAGE = 50;

const link = (kind, { id, name }) => h("a.name", { href: path`#/${kind}/${id}` }, name);
const aliasBadges = ({ version, aliases }) =>
  aliases.map((alias) => badge(`${alias}: ${version}`, "alias"));

const LISTS = {
  models: {
    nothing: "No models yet. Upload a table, pick a target and press Train.",
    columns: [
      { title: "Name", cell: (model) => link("models", model) },
      {
        title: "Version",
        cell: ({ version, versions }) => h("div.row", version, versions.map(aliasBadges)),
      },
      {
        title: "Predicts",
        minor: true,
        cell: ({ target }) => h("span.cell", target ?? "a cluster"),
      },
      { title: "Score", cell: headline },
      CREATED,
    ],
  },
  jobs: {
    nothing: "No jobs yet. Each training run appears here.",
    columns: [
      { title: "Name", cell: (job) => [link("jobs", job), h("small", settingsOf(job))] },
      { title: "Status", cell: ({ status }) => statusBadge(status) },
      CREATED,
    ],
  },
  datasets: {
    nothing: "No datasets yet. Each table that you upload appears here.",
    columns: [
      {
        title: "Name",
        cell: (dataset) => [
          link("datasets", dataset),
          h("small", count(dataset.column_count, "column")),
        ],
      },
      { title: "Rows", numeric: true, cell: ({ rows }) => number(rows) },
      CREATED,
    ],
  },
};

export async function recentLists(signal) {
  const recent = async (kind) => {
    const page = await load(kind, { limit: RECENT });
    const actions = page.next_cursor && h("a", { href: `#/${kind}` }, "See all");
    return { ...page, element: card({ title: words(kind), actions }, listTable(kind, page.items)) };
  };
  return live(signal, async () => {
    const [models, jobs, datasets] = await Promise.all(Object.keys(LISTS).map(recent));
    return [jobs.items, models.element, h("div.columns", jobs.element, datasets.element)];
  });
}

export async function listView({ params: [kind], query, signal }) {
  const list = await live(signal, async () => {
    const { items, next_cursor } = await load(kind, {
      limit: PAGE,
      cursor: query.get("cursor") ?? "",
    });
    const older =
      next_cursor &&
      h("div", h("a.button", { href: path`#/${kind}?cursor=${next_cursor}` }, "Older"));
    return [items, h("div.card", listTable(kind, items)), older];
  });
  const actions = h("a.button.primary", { href: "#/" }, "Upload a table");
  return [pageHeader({ title: words(kind), actions }), list];
}

/** `render` gives `[items, ...content]`, and runs again for as long as an item is an active job. */
async function live(signal, render) {
  const slot = h("div.stack");
  let [items, shown] = [[], ""];
  const update = async () => {
    const [latest, ...content] = await render();
    // Redrawing would drop the keyboard's focus, so wait for a change.
    const states = latest.map(({ id, status }) => id + status).join();
    if (states !== shown || !slot.hasChildNodes()) fill(slot, content);
    [items, shown] = [latest, states];
  };
  await update();
  poll(() => items.some(isActive), update, signal);
  return slot;
}

async function load(kind, query) {
  if (kind !== "models") return get(`v1/${kind}?${new URLSearchParams(query)}`);
  const byName = Map.groupBy(await getAll("v1/models"), ({ name }) => name);
  const newest = [...byName.values()].map((versions) => ({ ...versions[0], versions }));
  const start = Number(query.cursor) || 0;
  const end = start + query.limit;
  return { items: newest.slice(start, end), next_cursor: end < newest.length && end };
}

function listTable(kind, items) {
  const { columns, nothing } = LISTS[kind];
  return items.length > 0 ? table(columns, items) : empty(nothing);
}
