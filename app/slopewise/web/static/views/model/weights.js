import { fill, h } from "../../lib/dom.js";
import { changeWriterOf, isClock, number, percent, tally, words } from "../../lib/format.js";
import {
  addsTimes,
  hasScorePerClass,
  hasWords,
  ofClass,
  scoreName,
  targetOf,
} from "../../lib/models.js";
import { subjectOf, termText } from "../../lib/steps.js";
import { menu } from "../../ui/choosers.js";
import { checkbox, labelled, searchInput } from "../../ui/fields.js";
import { card } from "../../ui/panels.js";
import { empty } from "../../ui/states.js";
import { breakable, largestSize, signedBar, table } from "../../ui/table.js";
import { retrainAddress } from "../train/start.js";

const FIRST_SHOWN = 15;
// As on Effects, a slope is per hour unless the longest duration is under one of these limits.
const HOUR = ["hour", 3_600];
const SLOPE_UNITS = [
  ["second", 1, 120],
  ["minute", 60, 36_000],
];

export const weights = (model) => [weightsCard(model), model.steps.length > 0 && recipe(model)];

function weightsCard(model) {
  const slot = h("div");
  let output = 0;
  const show = () => {
    const rows = rowsFor(model, output);
    if (bySize.checked) rows.sort((a, b) => Math.abs(b.weight) - Math.abs(a.weight));
    return fill(slot, weightsTable(rows, search.value, model));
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
    model.weights.some(({ term }) => term.includes("ramp(")) &&
      "A ramp goes from 0 at its first value to 1 at its second.",
    hasWords(model) &&
      "A colon marks a word, and ~ a run of characters. Effects adds up all the terms of a word.",
    countsSeconds(model) && "Inside a product or a function, a time counts seconds.",
    "Units differ, so see Effects for what matters most.",
    model.weights.length < model.weight_count &&
      `These are the ${tally(model.weights.length)} of ${tally(model.weight_count)} that count most, by their size and how often they occur.`,
  ];
  const actions = [
    model.weights.length >= FIRST_SHOWN && [labelled(bySize, "Largest first"), search],
    hasScorePerClass(model) && menu("For", model.classes, output, showClass),
  ];
  return card({ title: "Weights", note, actions }, show());
}

function countsSeconds({ inputs, weights }) {
  const clocks = inputs.filter(isClock).map(({ name }) => name);
  const isBare = (part) => !/=|^ramp\(/.test(part) && clocks.some((name) => part.includes(name));
  return weights.some(({ term }) => !clocks.includes(term) && term.split("*").some(isBare));
}

function rowsFor(model, output) {
  const own = (weight) =>
    hasScorePerClass(model) ? ofClass(weight, model.classes[output]) : weight;
  return [intercept(model), ...model.weights]
    .filter(Boolean)
    .map((row) => forReader({ ...row, weight: own(row.weight) }, model.inputs));
}

/** A time's own weight is per second, which is too little to read. */
function forReader(row, inputs) {
  const own = inputs.find(({ name }) => name === row.term) ?? {};
  if (own.type === "datetime") return { ...row, text: `${row.term}, per day` };
  if (!isClock(own)) return { ...row, text: termText(row.term, inputs) };
  const [unit, size] = SLOPE_UNITS.find(([, , under]) => own.duration && own.max < under) ?? HOUR;
  const scaled = ["weight", "std_error", "lower", "upper"].map((key) => [
    key,
    row[key] && row[key] * size,
  ]);
  return { ...row, ...Object.fromEntries(scaled), text: `${row.term}, per ${unit}` };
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

function weightsTable(rows, search, model) {
  const isLog = model.link === "log";
  const write = addsTimes(model) ? changeWriterOf(targetOf(model)) : number;
  const matches = (name) => name.toLowerCase().includes(search.trim().toLowerCase());
  const found = rows.filter(({ term, text }) => matches(term) || matches(text));
  if (found.length === 0) return empty("No term matches.");
  const largest = largestSize(found.filter((row) => row.columns).map((row) => row.weight));
  const figure = (title, cell, minor) => ({ title, cell, minor, numeric: true });
  const hasErrors = rows.some((row) => typeof row.std_error === "number");
  const inference = [
    figure("Std. error", (row) => write(row.std_error, 3), true),
    figure(
      "95% limits",
      (row) =>
        row.lower !== null &&
        row.lower !== undefined &&
        `${write(row.lower, 3)} to ${write(row.upper, 3)}`,
      true,
    ),
    figure("p-value", (row) => (row.p_value === 0 ? `<${number(1e-300)}` : number(row.p_value, 3))),
  ];
  const columns = [
    {
      title: "Term",
      cell: ({ columns, term, text, fixed }) =>
        h(
          columns ? "span.name" : "span.muted",
          { title: term },
          breakable(text),
          fixed && " (fixed)",
        ),
    },
    figure("Weight", (row) => write(row.weight)),
    isLog && figure("Relativity", (row) => number(Math.exp(row.weight))),
    {
      title: "",
      minor: isLog || hasErrors,
      cell: (row) => row.columns && signedBar(row.weight, largest),
    },
    ...(hasErrors ? inference : []),
  ];
  return table(columns, found, FIRST_SHOWN);
}

function recipe(model) {
  const { steps } = model;
  // The search tests its clips together, and gives each an even part of what they saved.
  const clips = steps.filter(({ op, gain }) => op === "clip" && gain > 0);
  const saved = (step) => {
    if (clips.length < 2 || !clips.includes(step)) return step.op !== "drop" && percent(step.gain);
    if (step !== clips[0]) return h("span.muted", "shared");
    const total = clips.reduce((sum, { gain }) => sum + gain, 0);
    return [percent(total), h("div", h("small", `by ${clips.length} clips`))];
  };
  const columns = [
    // The search writes a merge of no levels, to give a category its own penalty.
    { title: "Step", cell: ({ op, levels }) => (levels?.length === 0 ? "Keep" : words(op)) },
    { title: "Of", cell: (step) => h("span.name", subjectOf(step, model.inputs)) },
    steps.some((step) => step.gain) && {
      title: "Loss saved",
      numeric: true,
      cell: saved,
    },
  ];
  const actions = h(
    "a.button",
    { href: retrainAddress(model, { recipe: "" }) },
    "Edit and retrain",
  );
  const note = [
    "The feature steps that made these terms, with any that the search found.",
    steps.some(({ op }) => op === "drop") &&
      "A dropped column has no term of its own, though another step may read it.",
    steps.some(({ when }) => when?.some((condition) => "from" in condition)) &&
      "A rule fades in from 0 to 1 as its numbers rise or fall.",
  ];
  return card({ title: "Recipe", note, actions }, table(columns, steps, 12));
}
