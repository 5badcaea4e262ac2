import { path } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { number, percent, words } from "../../lib/format.js";
import { hasScorePerClass, ofClass, scoreName } from "../../lib/models.js";
import { switcher } from "../../ui/choosers.js";
import { card } from "../../ui/panels.js";
import { empty } from "../../ui/states.js";
import { largestSize, signedBar, table } from "../../ui/table.js";

export const weights = (model) => [weightsCard(model), model.steps.length > 0 && recipe(model)];

function weightsCard(model) {
  const isPerClass = hasScorePerClass(model);
  const filter = h("input", {
    type: "search",
    placeholder: "Find a term",
    "aria-label": "Find a term",
  });
  const [chooser, body] = switcher("For", isPerClass ? model.classes : [""], (index) => {
    const own = (weight) => (isPerClass ? ofClass(weight, model.classes[index]) : weight);
    const rows = [intercept(model), ...model.weights]
      .filter(Boolean)
      .map((row) => ({ ...row, weight: own(row.weight) }));
    const slot = h("div");
    filter.oninput = () => fill(slot, weightsTable(rows, filter.value));
    return filter.oninput();
  });
  const note = [
    `What one unit of each term adds to ${scoreName(model)}.`,
    "Units differ, so see Effects for what matters most.",
    model.weights.length < model.weight_count &&
      `These are the strongest ${number(model.weights.length)} of ${number(model.weight_count)}.`,
  ];
  const actions = [model.weights.length > 12 && filter, chooser];
  return card({ title: "Weights", note: note.filter(Boolean).join(" "), actions }, body);
}

const intercept = (model) =>
  model.intercept !== null && {
    term: "Intercept",
    weight: model.intercept,
    std_error: model.intercept_std_error,
    p_value: model.intercept_p_value,
    lower: model.intercept_lower,
    upper: model.intercept_upper,
  };

function weightsTable(rows, search) {
  const found = rows.filter(({ term }) => term.toLowerCase().includes(search.trim().toLowerCase()));
  if (found.length === 0) return empty("No term matches.");
  const largest = largestSize(found.filter((row) => row.columns).map((row) => row.weight));
  const figure = (title, cell, minor) => ({ title, cell, minor, numeric: true });
  const inference = [
    figure("Std. error", (row) => number(row.std_error, 3), true),
    figure("95% limits", (row) => `${number(row.lower, 3)} to ${number(row.upper, 3)}`, true),
    figure("p-value", (row) => (row.p_value === 0 ? "<1e−300" : number(row.p_value, 3))),
  ];
  const columns = [
    { title: "Term", cell: (row) => h(row.columns ? "span.name" : "span.muted", row.term) },
    figure("Weight", (row) => number(row.weight)),
    { title: "", cell: (row) => row.columns && signedBar(row.weight, largest) },
    ...(rows.some((row) => row.std_error !== null) ? inference : []),
  ];
  return table(columns, found);
}

function recipe({ id, steps, dataset_id, job_id }) {
  const columns = [
    { title: "Step", cell: (step) => words(step.op) },
    { title: "Of", cell: (step) => h("span.name", (step.columns ?? [step.column]).join(", ")) },
    steps.some((step) => step.gain) && {
      title: "Loss saved",
      numeric: true,
      cell: (step) => percent(step.gain),
    },
  ];
  const href = path`#/datasets/${dataset_id}?job=${job_id}&steps=${id}`;
  const actions = dataset_id && job_id && h("a.button", { href }, "Edit and retrain");
  const note = "The feature steps that made these terms, with any that the search found.";
  return card({ title: "Recipe", note, actions }, table(columns, steps, 12));
}
