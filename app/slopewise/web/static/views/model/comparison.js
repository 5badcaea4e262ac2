// One model against another on the same rows.

import { post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, percent, signedPercent, words } from "../../lib/format.js";
import { metricsOf, modelAddress, modelTitle, modelUrl } from "../../lib/models.js";
import { card } from "../../ui/panels.js";
import { table } from "../../ui/table.js";

export const canCompare = (model, other) =>
  other.id !== model.id &&
  model.target !== null &&
  other.target === model.target &&
  other.task === model.task;

/** Rows without answers can show drift, but cannot compare two models. */
export async function evaluateOn(model, dataset, { against, ...options }) {
  const run = (more) =>
    post(modelUrl(model, "evaluate"), { dataset_id: dataset.id, ...options, ...more });
  if (hasAnswers(model, dataset)) return run({ against });
  // The service may still find the target, in a file with no header.
  const alone = await run();
  return alone.metrics && against ? run({ against }) : alone;
}

export const hasAnswers = ({ target }, { columns, rows }) =>
  columns.some(({ name, missing }) => name === target && missing < rows);

export function comparisonCard(model, rival, comparison) {
  const actions =
    comparison.better === model.id &&
    h("a.button", { href: modelAddress(model, "deploy") }, "Go to Deploy");
  return card(
    { title: `Against ${modelTitle(rival)}`, actions },
    verdict(model, rival, comparison),
  );
}

export function verdict(model, rival, comparison) {
  const { rows, better, metrics, other_metrics } = comparison;
  if (rows === 0)
    return h(
      "p",
      "Every one of these rows trained one of the two, so they cannot tell which is better.",
    );
  const winner = [model, rival].find(({ id }) => id === better);
  const column = (owner, values) => ({
    title: modelTitle(owner),
    numeric: true,
    cell: ([key, , format]) => format(values[key]),
  });
  const columns = [
    { title: "On those rows", cell: ([, label]) => label },
    column(model, metrics),
    column(rival, other_metrics),
  ];
  return [
    h(
      "p",
      h("strong", winner ? `${modelTitle(winner)} is better.` : "Too close to call."),
      " ",
      gap(model, rival, comparison),
    ),
    table(columns, metricsOf(model, metrics)),
  ];
}

function gap(model, rival, { loss, rows, difference, other_loss, lower, upper }) {
  const where = `On ${count(rows, "row")} that trained neither,`;
  if (!(other_loss > 0)) return `${where} ${modelTitle(rival)} makes no error at all.`;
  // A share of half a loss is the same share of the whole.
  const measure = loss.replace(/^half /, "").replace(/poisson|tweedie/, words);
  const change = `${percent(Math.abs(difference) / other_loss)} ${difference < 0 ? "lower" : "higher"}`;
  const limits =
    lower === null
      ? ""
      : ` (95% limits ${signedPercent(lower / other_loss)} to ${signedPercent(upper / other_loss)})`;
  return `${where} ${measure} of ${modelTitle(model)} is ${change} than that of ${modelTitle(rival)}${limits}.`;
}
