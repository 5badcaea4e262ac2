// One model against another on the same rows, as a whole and slice by slice.

import { path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, signed, tally } from "../../lib/format.js";
import { metricsOf, modelTitle } from "../../lib/models.js";
import { badge, card, figures } from "../../ui/panels.js";
import { table } from "../../ui/table.js";

export function comparisonCard(model, rival, { loss, rows, difference, lower, upper, better }) {
  const winner = [model, rival].find(({ id }) => id === better);
  const note = `By ${loss} on the same ${count(rows, "row")}. Below zero, ${modelTitle(model)} did better.`;
  const actions =
    better === model.id &&
    h("a.button", { href: path`#/models/${model.id}/deploy` }, "Go to Deploy");
  return card(
    { title: `Against ${modelTitle(rival)}`, note, actions },
    figures([
      ["Better", winner ? modelTitle(winner) : "Too close to call"],
      [
        "Difference",
        signed(difference),
        lower !== null && `95% limits ${signed(lower)} to ${signed(upper)}`,
      ],
    ]),
  );
}

export function slicesCard(model, rival, by, slices) {
  const measured = slices.find(({ metrics }) => metrics)?.metrics ?? {};
  const figure = ([key, title, format], index) => ({
    title,
    numeric: true,
    minor: index > 0,
    cell: ({ metrics }) => format(metrics?.[key] ?? null),
  });
  const verdict = ({ comparison }) =>
    comparison?.better
      ? comparison.better === model.id
        ? badge("Better", "succeeded")
        : badge("Worse", "failed")
      : h("span.muted", "Alike");
  const columns = [
    { title: by, cell: ({ value }) => h("span.name", String(value ?? "(missing)")) },
    { title: "Rows", numeric: true, cell: ({ rows }) => tally(rows) },
    ...metricsOf(model.task, measured).slice(0, 3).map(figure),
    rival && { title: `Against ${modelTitle(rival)}`, numeric: true, cell: verdict },
  ];
  return card({ title: `By ${by}` }, table(columns, slices, 15));
}
