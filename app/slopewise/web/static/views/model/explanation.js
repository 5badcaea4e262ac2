// One prediction, with its warnings and the reasons for it.

import { h } from "../../lib/dom.js";
import { aligned, changeWriterOf, number, percent } from "../../lib/format.js";
import {
  answerWriter,
  hasScorePerClass,
  ofClass,
  scoreName,
  targetOf,
  thresholdRule,
  usedInputs,
} from "../../lib/models.js";
import { figures, findings, fold } from "../../ui/panels.js";
import { bar, breakable, largestSize, signedBar, table } from "../../ui/table.js";
import { highlightedTexts } from "./words.js";

export function explanation(model, prediction, request) {
  const { value, lower, upper, probabilities, contributions, words, warnings } = prediction;
  const write = answerWriter(model);
  // A lone text is measured from an average one, so its bar could point against the answer.
  const isAllWords = words?.length > 0 && usedInputs(model).length === 1;
  return [
    h(
      "div",
      h("small", model.target ?? "Cluster"),
      h("p.answer", model.task === "regression" ? write(value) : String(value)),
      typeof lower === "number" &&
        h("p.muted", `90% interval: ${write(lower)} to ${write(upper)}`),
      value === model.floor && h("p.muted", `It never answers less than ${write(model.floor)}.`),
      model.classes?.length === 2 && h("p.muted", thresholdRule(model)),
    ),
    typeof prediction.points === "number" && score(model, prediction),
    findings(warnings),
    probabilities && chances(probabilities),
    words?.length > 0 && [
      h(
        "div.group",
        h("h3", "Words"),
        h(
          "small",
          h("mark.up", { style: "--share: 0.5" }, "These"),
          ` raise ${scoreName(model)}, and `,
          h("mark.down", { style: "--share: 0.5" }, "these"),
          " lower it.",
        ),
      ),
      highlightedTexts(model, words, request.rows[0]),
    ],
    contributions && !isAllWords && why(model, prediction, request.reasons_direction),
  ];
}

const score = ({ positive_class }, { points, cut_off }) =>
  figures([
    ["Points", number(points)],
    ["Cut-off", number(cut_off), `“${positive_class}” at or below it`],
  ]);

function chances(probabilities) {
  const columns = [
    { title: "Class", cell: ([label]) => h("span.name", label) },
    { title: "Probability", numeric: true, cell: ([, chance]) => percent(chance) },
    { title: "", cell: ([, chance]) => bar(chance) },
  ];
  return table(
    columns,
    Object.entries(probabilities).sort(([, a], [, b]) => b - a),
    5,
  );
}

function why(model, { value, base, reasons, contributions }, direction) {
  const own = (figure) => (hasScorePerClass(model) ? ofClass(figure, value) : figure);
  const terms = Object.entries(own(contributions)).map(([column, contribution]) => ({
    column,
    contribution,
  }));
  const total = terms.reduce((sum, { contribution }) => sum + contribution, own(base));
  const moving = { up: "The inputs that raise", down: "The inputs that lower" }[direction];
  const [write, multiplies] = [answerWriter(model), model.link === "log"];
  // Nobody thinks in logarithms, so under that link each part is shown as a factor.
  const note = multiplies
    ? `${moving ?? "What each input does to"} ${model.target}. The factors take an average row's ` +
      `${write(Math.exp(own(base)))} to ${write(Math.exp(total))}.`
    : `${moving ?? "What each input adds to"} ${subjectOf(model, value)}. ` +
      `An average row scores ${write(own(base))}, and this one ${write(total)}.`;
  return [
    h("div.group", h("h3", "Why"), h("small", note)),
    reasons.length > 0 ? partsTable(model, reasons) : h("p.muted", "No input moves it that way."),
    !direction &&
      model.importance.some(({ columns }) => columns.length > 1) &&
      fold("With each interaction apart", partsTable(model, terms)),
  ];
}

const subjectOf = (model, answer) =>
  hasScorePerClass(model) ? `the score of “${answer}”` : scoreName(model);

function partsTable(model, parts) {
  const largest = largestSize(parts.map(({ contribution }) => contribution));
  const write = (part) => {
    if (model.link === "log") return `×${aligned(Math.exp(part), Math.exp(largest))}`;
    if (!model.target_clock) return aligned(part, largest, "exceptZero");
    return (part > 0 ? "+" : "") + changeWriterOf(targetOf(model))(part);
  };
  const columns = [
    { title: "Column", cell: ({ column }) => h("span.name", breakable(column)) },
    {
      title: model.link === "log" ? "Factor" : "Contribution",
      numeric: true,
      cell: ({ contribution }) => write(contribution),
    },
    { title: "", cell: ({ contribution }) => signedBar(contribution, largest) },
  ];
  const bySize = parts.toSorted((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution));
  return table(columns, bySize, 10);
}
