// The table that a reviewer signs: relativities under a log link, and points for two classes.

import { download, request } from "../../lib/api.js";
import { csvRecords } from "../../lib/csv.js";
import { fill, h } from "../../lib/dom.js";
import { number, tally } from "../../lib/format.js";
import { fileStem, hasWords, modelUrl } from "../../lib/models.js";
import { actionButton } from "../../ui/actions.js";
import { field, numberInput } from "../../ui/fields.js";
import { card } from "../../ui/panels.js";
import { deferred } from "../../ui/states.js";
import { table } from "../../ui/table.js";

const MOST_WEIGHTS_SHOWN = 20_000;
const SCALE = [
  ["base_points", "Base points", 600],
  ["base_odds", "Base odds against", 50],
  ["pdo", "Points to double them", 20],
];

export function ratingCard(model) {
  const hasPoints = model.classes?.length === 2;
  if (hasWords(model) || !(hasPoints || model.link === "log")) return null;
  const scale = (hasPoints ? SCALE : []).map(([key, label, usual]) => ({
    key,
    label,
    usual,
    input: numberInput(null, { placeholder: usual }),
  }));
  const url = () => {
    const query = scale.map(({ key, input, usual }) => [key, input.value || usual]);
    return modelUrl(model, `export?${new URLSearchParams([["format", "table"], ...query])}`);
  };
  const slot = h("div");
  const show = () =>
    fill(
      slot,
      model.weight_count <= MOST_WEIGHTS_SHOWN &&
        deferred(async () => linesTable(await linesOf(url()), hasPoints)),
    );
  const [title, note] = hasPoints
    ? [
        "Scorecard",
        `A row scores the base plus the points of each line that it matches. More points make “${model.positive_class}” less likely.`,
      ]
    : [
        "Rating table",
        "A row's rate is the base times the relativity of each line that it matches.",
      ];
  const actions = actionButton("Download CSV", () => download(url(), `${fileStem(model)}.csv`));
  const fields =
    hasPoints &&
    h(
      "div.fields.bottom",
      { onchange: show },
      scale.map(({ label, input }) => field(label, input)),
    );
  return card({ title, note, actions }, fields, show());
}

async function linesOf(url) {
  const pieces = await Array.fromAsync(csvRecords((await request(url)).body));
  const [names, ...records] = pieces.flat();
  // The apostrophe that guards a spreadsheet against a formula is no part of the text.
  const plain = (cell) => cell.replace(/^'(?=[-=+@])/, "");
  return records.map((cells) =>
    Object.fromEntries(names.map((name, i) => [name, plain(cells[i])])),
  );
}

function linesTable(lines, hasPoints) {
  const [title, key] = hasPoints ? ["Points", "points"] : ["Relativity", "relativity"];
  const columns = [
    { title: "Effect", cell: ({ effect }) => h("span.name", effect) },
    { title: "Level", cell: ({ level, times }) => h("span", { title: times || null }, level) },
    { title: "Rows", numeric: true, minor: true, cell: ({ rows }) => tally(Number(rows)) },
    { title, numeric: true, cell: (line) => number(line[key] ? Number(line[key]) : null) },
  ];
  return table(columns, lines, 10);
}
