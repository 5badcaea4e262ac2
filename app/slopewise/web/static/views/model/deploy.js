// Versions and their aliases, and exports that run without the service.

import { download, getAll, path, put, remove } from "../../lib/api.js";
import { curlCommand } from "../../lib/curl.js";
import { h } from "../../lib/dom.js";
import { headline, modelTitle, modelUrl, typicalRow } from "../../lib/models.js";
import { go, refresh } from "../../lib/router.js";
import { actionButton } from "../../ui/actions.js";
import { ask } from "../../ui/dialog.js";
import { field } from "../../ui/fields.js";
import { badge, card, codeBlock } from "../../ui/panels.js";
import { CREATED, table } from "../../ui/table.js";

const EXPORTS = [
  ["Python", "format=python", ".py", "A module that needs only the standard library."],
  ["SQLite", "format=sql&dialect=sqlite", ".sqlite.sql", "One SELECT over a table named input."],
  [
    "PostgreSQL",
    "format=sql&dialect=postgresql",
    ".postgresql.sql",
    "One SELECT over a table named input.",
  ],
  ["JSON", "format=json", ".json", "The whole model, which any Slopewise service can import."],
];

export async function deploy(model) {
  const versions = await getAll("v1/models", { name: model.name });
  return [versionsCard(model, versions), h("div.columns", exportsCard(model), callCard(model))];
}

function versionsCard(model, versions) {
  const link = ({ id, version }) =>
    h(
      id === model.id ? "strong" : "a",
      { href: id !== model.id && path`#/models/${id}/deploy` },
      `Version ${version}`,
    );
  const columns = [
    { title: "Version", cell: link },
    {
      title: "Aliases",
      cell: (row) =>
        h(
          "div.row",
          row.aliases.map((alias) => aliasBadge(model, alias)),
        ),
    },
    { title: "Score", minor: true, cell: headline },
    CREATED,
    { title: "", numeric: true, cell: (row) => actionButton("Promote", () => promote(row)) },
  ];
  const note =
    "Callers name an alias, so promoting a version, or rolling back, needs no change on their side.";
  return card({ title: "Versions", note }, table(columns, versions, 10));
}

async function promote(model) {
  const alias = h("input", { value: "production", required: true });
  const body = field("Alias", alias, "Calls to this alias reach this version at once.");
  if (!(await ask({ title: `Promote ${modelTitle(model)}`, action: "Promote", body }))) return;
  await put(path`v1/aliases/${model.name}/${alias.value.trim()}`, { version: model.version });
  await refresh();
}

function aliasBadge({ id, name }, alias) {
  const drop = async () => {
    const body = h("p.muted", "Calls that name this alias will fail. The model stays.");
    if (!(await ask({ title: `Remove ${name}@${alias}?`, action: "Remove", danger: true, body })))
      return;
    await remove(path`v1/aliases/${name}/${alias}`);
    // The page's address may name the alias that has just gone.
    go(path`#/models/${id}/deploy`);
  };
  const button = Object.assign(actionButton("×", drop, "button.link"), {
    ariaLabel: `Remove ${alias}`,
  });
  return h("span", badge(alias, "alias"), " ", button);
}

function exportsCard(model) {
  const save = ([label, query, ending]) => {
    const filename = `${model.name}-${model.version}${ending}`;
    const button = actionButton("Download", () =>
      download(modelUrl(model, `export?${query}`), filename),
    );
    return Object.assign(button, { ariaLabel: `Download ${label}` });
  };
  const columns = [
    { title: "Format", cell: ([label, , , note]) => [h("span.name", label), h("small", note)] },
    { title: "", numeric: true, cell: save },
  ];
  return card(
    { title: "Export", note: "Each gives the same predictions as the service." },
    table(columns, EXPORTS),
  );
}

function callCard(model) {
  const url = path`v1/models/${model.name}@${model.aliases[0] ?? model.version}/predict`;
  const note = "One request can carry many rows.";
  return card(
    { title: "Call it", note },
    codeBlock(curlCommand(url, { rows: [typicalRow(model)] })),
  );
}
