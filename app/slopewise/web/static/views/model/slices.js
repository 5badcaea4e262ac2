// Actual against predicted, group by group. The groups that stand out come first.

import { chart } from "../../charts/chart.js";
import { slicesFigure } from "../../charts/quality.js";
import { h } from "../../lib/dom.js";
import { count, edgeText, percent, rangeText, tally } from "../../lib/format.js";
import { answerWriter, meanOf, metricsOf, modelTitle } from "../../lib/models.js";
import { badge, card } from "../../ui/panels.js";
import { table } from "../../ui/table.js";

const FLAGS = {
  worse: "Larger errors",
  too_high: "Predicted too high",
  too_low: "Predicted too low",
};

export function slicesCard(model, rival, column, slices) {
  const rows = slices.map((slice) => ({ ...slice, label: labelOf(slice.value, column) }));
  const has = (key) => rows.some((slice) => slice[key] !== null);
  const figure = (title, key, format, minor) =>
    has(key) && { title, numeric: true, minor, cell: (slice) => format(slice[key]) };
  const measured = rows.find(({ metrics }) => metrics)?.metrics ?? {};
  // R² and its like compare a slice with its own mean, which says little about a narrow one.
  const [key, title, format] =
    metricsOf(model, measured).find(([key]) => !["r2", "d2"].includes(key)) ?? [];
  const outcome = model.classes ? percent : answerWriter(model);
  const name = ({ label, flags }) =>
    h(
      "div.row",
      h("span.name", label),
      flags.map((flag) => badge(FLAGS[flag], "failed")),
    );
  const columns = [
    { title: column.name, cell: name },
    { title: "Rows", numeric: true, minor: has("actual"), cell: ({ rows }) => tally(rows) },
    figure("Actual", "actual", outcome),
    figure("Predicted", "predicted", outcome),
    figure(`Answered “${model.positive_class}”`, "positive_rate", percent, true),
    key && {
      title,
      numeric: true,
      minor: has("actual"),
      cell: ({ metrics }) => format(metrics?.[key] ?? null),
    },
    rows.some(({ comparison }) => comparison?.rows) && {
      title: `Against ${modelTitle(rival)}`,
      numeric: true,
      cell: (slice) => outcomeAgainst(model, slice),
    },
  ];
  const flagged = rows.filter(({ flagged }) => flagged).length;
  const note = flagged
    ? `${count(flagged, "slice stands", "slices stand")} out beyond chance, and ${flagged === 1 ? "comes" : "come"} first.`
    : column.name === model.target
      ? "Rows that are chosen by their outcome are bound to be off, so none of these is marked."
      : "No slice stands out from the others beyond chance.";
  const measure = model.classes
    ? has("actual") && `the share of “${model.positive_class}”`
    : model.exposure_column && meanOf(model).name;
  const rates = measure && `Actual and predicted are ${measure}.`;
  const inOrder = rows.toSorted((a, b) => a.position - b.position);
  const drawn = slicesFigure(inOrder, column.name, outcome, !model.classes && meanOf(model));
  return card(
    { title: `By ${column.name}`, note: [note, rates] },
    table(columns, rows, 15),
    has("actual") &&
      rows.length > 1 &&
      chart("Actual against predicted", drawn, "large"),
  );
}

/** A number's slice is one value, or a range. */
function labelOf(value, column) {
  if (value === null || column.type !== "number") return String(value ?? "(missing)");
  return typeof value === "number" ? edgeText(value, column) : rangeText(value, column);
}

function outcomeAgainst(model, { comparison }) {
  if (!comparison?.better) return h("span.muted", comparison?.rows ? "Alike" : "–");
  return comparison.better === model.id ? badge("Better", "succeeded") : badge("Worse", "failed");
}
