// One prediction, with its warnings and the reasons for it.

import { h } from "../../lib/dom.js";
import { aligned, number, percent } from "../../lib/format.js";
import { hasScorePerClass, ofClass, scoreName, thresholdRule } from "../../lib/models.js";
import { figures, findings, fold } from "../../ui/panels.js";
import { bar, largestSize, signedBar, table } from "../../ui/table.js";
import { highlightedTexts } from "./words.js";

export function explanation(model, prediction, request) {
  const { value, lower, upper, probabilities, contributions, words, warnings } = prediction;
  return [
    h(
      "div",
      h("small", model.target ?? "Cluster"),
      h("p.answer", model.task === "regression" ? number(value) : String(value)),
      typeof lower === "number" &&
        h("p.muted", `90% interval: ${number(lower)} to ${number(upper)}`),
      value === model.floor && h("p.muted", `It never answers less than ${number(model.floor)}.`),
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
    contributions && why(model, prediction, request.reasons_direction),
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
  const note =
    `${{ up: "The inputs that raise", down: "The inputs that lower" }[direction] ?? "What each input adds to"} ${scoreName(model)}. ` +
    `An average row scores ${number(own(base))}, and this one ${number(total)}.`;
  return [
    h("div.group", h("h3", "Why"), h("small", note)),
    reasons.length > 0 ? partsTable(reasons) : h("p.muted", "No input moves it that way."),
    !direction &&
      model.importance.some(({ columns }) => columns.length > 1) &&
      fold("With each interaction apart", partsTable(terms)),
  ];
}

function partsTable(parts) {
  const largest = largestSize(parts.map(({ contribution }) => contribution));
  const columns = [
    { title: "Column", cell: ({ column }) => h("span.name", column) },
    {
      title: "Contribution",
      numeric: true,
      cell: ({ contribution }) => aligned(contribution, largest, "exceptZero"),
    },
    { title: "", cell: ({ contribution }) => signedBar(contribution, largest) },
  ];
  const bySize = parts.toSorted((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution));
  return table(columns, bySize, 10);
}
