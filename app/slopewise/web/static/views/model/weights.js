import { fill, h } from "../../lib/dom.js";
import { isClock, number, percent, tally, words } from "../../lib/format.js";
import { hasScorePerClass, ofClass, scoreName } from "../../lib/models.js";
import { subjectOf, termText } from "../../lib/steps.js";
import { menu } from "../../ui/choosers.js";
import { checkbox, labelled, searchInput } from "../../ui/fields.js";
import { card } from "../../ui/panels.js";
import { empty } from "../../ui/states.js";
import { breakable, largestSize, signedBar, table } from "../../ui/table.js";
import { retrainAddress } from "../train/start.js";

const FIRST_SHOWN = 15;

export const weights = (model) => [weightsCard(model), model.steps.length > 0 && recipe(model)];

function weightsCard(model) {
  const slot = h("div");
  let output = 0;
  const show = () => {
    const rows = rowsFor(model, output);
    if (bySize.checked) rows.sort((a, b) => Math.abs(b.weight) - Math.abs(a.weight));
    return fill(slot, weightsTable(rows, search.value, model.link === "log"));
  };
  const showClass = (index) => {
    output = index;
    show();
  };
  const search = searchInput("Find a term", show);
  const bySize = checkbox(false, { onchange: show });
  const note = [
    `What one unit of each term adds to ${scoreName(model)}.`,
    model.link === "log" && "Its relativity is what it multiplies the prediction by.",
    model.inputs.some(isClock) && "The unit of a time is a second.",
    "Units differ, so see Effects for what matters most.",
    model.weights.length < model.weight_count &&
      `These are the strongest ${tally(model.weights.length)} of ${tally(model.weight_count)}.`,
  ];
  const actions = [
    model.weights.length >= FIRST_SHOWN && [labelled(bySize, "Largest first"), search],
    hasScorePerClass(model) && menu("For", model.classes, output, showClass),
  ];
  return card({ title: "Weights", note, actions }, show());
}

function rowsFor(model, output) {
  const clocks = model.inputs.filter(isClock);
  const named = model.weights.map((row) => ({ ...row, term: termText(row.term, clocks) }));
  const rows = [intercept(model), ...named].filter(Boolean);
  if (!hasScorePerClass(model)) return rows;
  return rows.map((row) => ({ ...row, weight: ofClass(row.weight, model.classes[output]) }));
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

function weightsTable(rows, search, isLog) {
  const found = rows.filter(({ term }) => term.toLowerCase().includes(search.trim().toLowerCase()));
  if (found.length === 0) return empty("No term matches.");
  const largest = largestSize(found.filter((row) => row.columns).map((row) => row.weight));
  const figure = (title, cell, minor) => ({ title, cell, minor, numeric: true });
  const inference = [
    figure("Std. error", (row) => number(row.std_error, 3), true),
    figure(
      "95% limits",
      (row) =>
        row.lower !== null &&
        row.lower !== undefined &&
        `${number(row.lower, 3)} to ${number(row.upper, 3)}`,
      true,
    ),
    figure("p-value", (row) => (row.p_value === 0 ? "<1e−300" : number(row.p_value, 3))),
  ];
  const columns = [
    {
      title: "Term",
      cell: ({ columns, term, fixed }) =>
        h(columns ? "span.name" : "span.muted", breakable(term), fixed && " (fixed)"),
    },
    figure("Weight", (row) => number(row.weight)),
    isLog && figure("Relativity", (row) => number(Math.exp(row.weight))),
    { title: "", minor: isLog, cell: (row) => row.columns && signedBar(row.weight, largest) },
    ...(rows.some((row) => typeof row.std_error === "number") ? inference : []),
  ];
  return table(columns, found, FIRST_SHOWN);
}

function recipe(model) {
  const { steps } = model;
  const columns = [
    { title: "Step", cell: (step) => words(step.op) },
    { title: "Of", cell: (step) => h("span.name", subjectOf(step, model.inputs)) },
    steps.some((step) => step.gain) && {
      title: "Loss saved",
      numeric: true,
      cell: (step) => percent(step.gain),
    },
  ];
  const actions = h(
    "a.button",
    { href: retrainAddress(model, { recipe: "" }) },
    "Edit and retrain",
  );
  const note = [
    "The feature steps that made these terms, with any that the search found.",
    steps.some(({ when }) => when?.some((condition) => "from" in condition)) &&
      "A rule fades in from 0 to 1 as its numbers rise or fall.",
  ];
  return card({ title: "Recipe", note, actions }, table(columns, steps, 12));
}
