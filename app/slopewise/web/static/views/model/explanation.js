// One prediction, with its warnings and the reasons for it.

import { h } from "../../lib/dom.js";
import { aligned, number, percent } from "../../lib/format.js";
import { hasScorePerClass, ofClass, scoreName, thresholdRule } from "../../lib/models.js";
import { findings } from "../../ui/panels.js";
import { bar, largestSize, signedBar, table } from "../../ui/table.js";
import { highlightedTexts } from "./words.js";

export function explanation(model, prediction, row) {
  const { value, lower, upper, probabilities, contributions, words, warnings } = prediction;
  return [
    h(
      "div",
      h("small", model.target ?? "Cluster"),
      h("p.answer", model.task === "regression" ? number(value) : String(value)),
      typeof lower === "number" &&
        h("p.muted", `90% interval: ${number(lower)} to ${number(upper)}`),
      model.classes?.length === 2 && h("p.muted", thresholdRule(model)),
    ),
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
      highlightedTexts(words, row),
    ],
    contributions && reasons(model, prediction),
  ];
}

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

function reasons(model, { value, base, contributions }) {
  const own = (figure) => (hasScorePerClass(model) ? ofClass(figure, value) : figure);
  const parts = Object.entries(own(contributions)).sort(
    ([, a], [, b]) => Math.abs(b) - Math.abs(a),
  );
  const largest = largestSize(parts.map(([, part]) => part));
  const total = parts.reduce((sum, [, part]) => sum + part, own(base));
  const columns = [
    { title: "Column", cell: ([name]) => h("span.name", name) },
    {
      title: "Contribution",
      numeric: true,
      cell: ([, part]) => aligned(part, largest, "exceptZero"),
    },
    { title: "", cell: ([, part]) => signedBar(part, largest) },
  ];
  const note =
    `What each adds to ${scoreName(model)}. ` +
    `An average row scores ${number(own(base))}, and this one ${number(total)}.`;
  return [h("div.group", h("h3", "Why"), h("small", note)), table(columns, parts, 10)];
}
