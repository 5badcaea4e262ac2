// Versions and their aliases, and exports that run without the service.

import { path } from "../../lib/api.js";
import { curlCommand } from "../../lib/curl.js";
import { h } from "../../lib/dom.js";
import { fileStem, hasWords, modelUrl, typicalRow } from "../../lib/models.js";
import { downloadButton } from "../../ui/actions.js";
import { switcher } from "../../ui/choosers.js";
import { card, codeBlock } from "../../ui/panels.js";
import { table } from "../../ui/table.js";
import { pointsOptions } from "./points.js";
import { historyCard, versionsCard } from "./versions.js";

const SELECT = "One SELECT over a table named input.";
const EXPORTS = [
  ["Report", "format=report", ".html", "A description to print or hand over."],
  ["Python", "format=python", ".py", "A module that needs only the standard library."],
  ["ONNX", "format=onnx", ".onnx", "A graph for any ONNX runtime."],
  ["SQLite", "format=sql&dialect=sqlite", ".sqlite.sql", SELECT],
  ["PostgreSQL", "format=sql&dialect=postgresql", ".postgresql.sql", SELECT],
  ["DuckDB", "format=sql&dialect=duckdb", ".duckdb.sql", SELECT],
  ["Table", "format=table", ".csv", "Each level and its weight, for a spreadsheet."],
  ["JSON", "format=json", ".json", "The whole model, which any Slopewise service can import."],
];

export async function deploy(model, { versions }) {
  return [
    versionsCard(model, versions),
    h("div.columns", exportsCard(model), callCard(model)),
    await historyCard(model, versions),
  ];
}

function exportsCard(model) {
  const save = ([label, query, ending]) => {
    const scale = /report|table/.test(query) ? `&${new URLSearchParams(pointsOptions(model))}` : "";
    const url = () => modelUrl(model, `export?${query}${scale}`);
    const button = downloadButton("Download", url, fileStem(model) + ending);
    return Object.assign(button, { ariaLabel: `Download ${label}` });
  };
  const columns = [
    { title: "Format", cell: ([label, , , note]) => [h("span.name", label), h("small", note)] },
    { title: "", numeric: true, cell: save },
  ];
  const suits = ([label, query]) =>
    hasWords(model)
      ? !/sql|onnx|table/.test(query)
      : label !== "Table" || model.task !== "clustering";
  const note = "Each one that runs gives the same predictions as the service.";
  return card(
    { title: `Export version ${model.version}`, note },
    table(columns, EXPORTS.filter(suits)),
  );
}

function callCard(model) {
  const refs = [...model.aliases, model.version];
  const texts = model.inputs
    .filter(({ text, used }) => text && used)
    .map(({ name }) => [name, "Your text"]);
  const row = { ...typicalRow(model), ...Object.fromEntries(texts) };
  const command = (index) =>
    codeBlock(
      curlCommand(path`v1/models/${model.name}@${refs[index]}/predict`, {
        rows: [row],
      }),
    );
  const [chooser, call] = switcher(
    "As",
    refs.map((ref) => `${model.name}@${ref}`),
    command,
  );
  const note = [
    "One request can carry many rows.",
    model.aliases.length > 0 && "A call to an alias follows it when it moves.",
  ];
  return card({ title: `Call version ${model.version}`, note, actions: chooser }, call);
}
