import { h } from "../../lib/dom.js";
import { count, extent, number, percent, shorten } from "../../lib/format.js";
import { actionForm, submitButton } from "../../ui/actions.js";
import { select } from "../../ui/fields.js";
import { card } from "../../ui/panels.js";
import { table } from "../../ui/table.js";
import { readAgain } from "./reading.js";

const TYPES = ["number", "category", "boolean", "datetime"];

export function columnsCard(dataset) {
  const corrected = new Map();
  const apply = h(
    "div.row.pending",
    { hidden: true },
    h("span", "This makes a new dataset from the same file."),
    submitButton("Apply types"),
  );
  const typeMenu = ({ name, type }) => {
    const onchange = ({ target }) => {
      if (target.value === type) corrected.delete(name);
      else corrected.set(name, target.value);
      apply.hidden = corrected.size === 0;
    };
    return select(TYPES, type, { "aria-label": `Type of ${name}`, onchange });
  };
  const columns = [
    { title: "Name", cell: ({ name }) => h("span.name", name) },
    { title: "Type", cell: typeMenu },
    { title: "Distribution", cell: distribution },
    { title: "Values", minor: true, cell: (column) => h("span.muted", summary(column)) },
    { title: "Distinct", minor: true, numeric: true, cell: ({ distinct }) => number(distinct) },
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
  const types = () => Object.fromEntries(corrected);
  return card(
    {
      title: "Columns",
      note: "If a type is wrong, such as a code read as a number, change it here.",
    },
    actionForm(
      () => readAgain(dataset, { types: types() }),
      table(columns, dataset.columns, 30),
      apply,
    ),
  );
}

function distribution(column) {
  const { type, histogram, top } = column;
  const span = (i) => extent({ type, min: histogram.edges[i], max: histogram.edges[i + 1] });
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
  if (min !== null) return extent(column);
  const commonest = top.slice(0, 3).map(({ value }) => shorten(value, 16));
  return [...commonest, ...(distinct > 3 ? ["…"] : [])].join(", ");
}
