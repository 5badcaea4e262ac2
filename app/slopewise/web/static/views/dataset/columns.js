import { h } from "../../lib/dom.js";
import { count, extent, percent, rangeOf, shorten, tally } from "../../lib/format.js";
import { TYPES } from "../../lib/reading.js";
import { select } from "../../ui/fields.js";
import { card } from "../../ui/panels.js";
import { breakable, table } from "../../ui/table.js";

export function columnsCard(dataset, changes) {
  const typeMenu = ({ name, type }) => {
    const onchange = ({ target: { value } }) =>
      changes.setType(name, value === type ? undefined : value || null);
    const pending = new Map(Object.entries(changes.current().types ?? {}));
    const choices = Object.hasOwn(dataset.read_as.types, name) ? [...TYPES, ["", "detect"]] : TYPES;
    const chosen = pending.has(name) ? (pending.get(name) ?? "") : type;
    return select(choices, chosen, { "aria-label": `Type of ${name}`, onchange });
  };
  const columns = [
    { title: "Name", cell: ({ name }) => h("span.name", breakable(name)) },
    { title: "Type", cell: typeMenu },
    { title: "Distribution", cell: distribution },
    { title: "Values", minor: true, cell: (column) => h("span.muted", summary(column)) },
    { title: "Distinct", minor: true, numeric: true, cell: ({ distinct }) => tally(distinct) },
    {
      title: "Missing",
      minor: true,
      numeric: true,
      cell: ({ missing }) =>
        missing
          ? h("span", { title: count(missing, "row") }, percent(missing / dataset.rows))
          : h("span.muted", "–"),
    },
  ];
  return card(
    {
      title: "Columns",
      note: [
        "If a type is wrong, such as a code read as a number, change it here.",
        "Free text is listed as a category, and training learns from its words.",
      ],
    },
    table(columns, dataset.columns, 30),
  );
}

function distribution(column) {
  const { histogram, top } = column;
  const span = (i) => extent({ ...column, min: histogram.edges[i], max: histogram.edges[i + 1] });
  const bars =
    histogram?.counts.map((rows, i) => [span(i), rows]) ??
    top.map((level) => [level.value, level.count]);
  const tallest = Math.max(...bars.map(([, rows]) => rows));
  const bar = ([label, rows]) =>
    h("span", {
      title: `${label}: ${count(rows, "row")}`,
      style: `height: ${rows && Math.max(4, (rows / tallest) * 100)}%`,
    });
  const description = { role: "img", "aria-label": summary(column) };
  return h(histogram ? "div.histogram" : "div.histogram.levels", description, bars.map(bar));
}

function summary(column) {
  const { min, top, distinct } = column;
  if (distinct === 0) return "empty";
  if (min !== null) return rangeOf(column);
  const commonest = top.slice(0, 3).map(({ value }) => shorten(value, 16));
  return [...commonest, ...(distinct > 3 ? ["…"] : [])].join(", ");
}
