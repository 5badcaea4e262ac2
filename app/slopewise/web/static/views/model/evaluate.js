// A model on any stored dataset: its score, its drift, its slices, and how it does against a rival.

import { get, getAll, path } from "../../lib/api.js";
import { allDatasets } from "../../lib/datasets.js";
import { fill, h } from "../../lib/dom.js";
import { draftOf } from "../../lib/drafts.js";
import { count, tally } from "../../lib/format.js";
import { fairestMetrics, headline, modelTitle } from "../../lib/models.js";
import { remember } from "../../lib/router.js";
import { datasetMenu } from "../../ui/choosers.js";
import { driftCard } from "../../ui/drift.js";
import { choice, field } from "../../ui/fields.js";
import { metricFigures } from "../../ui/metrics.js";
import { card, findings } from "../../ui/panels.js";
import { deferred } from "../../ui/states.js";
import { uploader } from "../../ui/upload.js";
import { canCompare, comparisonCard, evaluateOn } from "./comparison.js";
import { qualityPanels, unlessLarge } from "./quality.js";
import { slicesCard } from "./slices.js";

const PERIODS = [
  [null, "Automatic"],
  ...["hour", "day", "week", "month", "year"].map((period) => [period, period]),
];

export async function evaluate(model, { query }) {
  const [datasets, models] = await Promise.all([allDatasets(), getAll("v1/models")]);
  const rivals = models.filter((other) => canCompare(model, other));
  const holdsProduction = ({ name, aliases }) =>
    name === model.name && aliases.includes("production");
  // A bookmark may name a dataset or a rival that has since been deleted.
  const asked = (items, key) => items.find(({ id }) => id === query.get(key))?.id ?? null;
  const isGone = (items, key) => Boolean(query.get(key)) && !asked(items, key);
  const table = datasetMenu(datasets, asked(datasets, "dataset"), "Choose…");
  const named = (rival) => [rival.id, [modelTitle(rival), ...rival.aliases].join(", ")];
  const against = choice(
    [[null, "Nothing"], ...rivals.map(named)],
    query.has("against") ? asked(rivals, "against") : (rivals.find(holdsProduction)?.id ?? null),
  );
  const period = choice(PERIODS, query.get("period"));
  const [slicing, results] = [h("div.contents"), h("div")];
  const upload = h(
    "div.stack",
    uploader({
      address: ({ id }) => path`#/models/${model.id}/evaluate?dataset=${id}`,
      list: location.hash,
    }),
  );
  let [by, latest] = [query.get("by")];

  const load = async (turn) => {
    const dataset = await get(path`v1/datasets/${table.read()}`);
    if (turn !== latest) return null;
    const column = dataset.columns.find(({ name }) => name === by);
    const menu = choice(
      [[null, "Nothing"], ...dataset.columns.map(({ name }) => [name, name])],
      column?.name ?? null,
    );
    menu.element.oninput = () => (by = menu.read());
    const isDated = column?.type === "datetime";
    if (slicing.dataset.of !== dataset.id)
      fill(slicing, field("Slice by", menu.element), periodField).dataset.of = dataset.id;
    periodField.hidden = !isDated;
    // The promotion dialog compares on the same rows.
    draftOf(`evaluate ${model.name}`).set("dataset", dataset.id);
    const body = {
      against: against.read(),
      by: column?.name,
      period: isDated ? period.read() : null,
    };
    const rival = rivals.find(({ id }) => id === body.against);
    return unlessLarge(dataset, async () =>
      report(model, rival, column, await evaluateOn(model, dataset, body)),
    );
  };
  const periodField = field("Period", period.element);
  const show = () => {
    const turn = (latest = {});
    upload.hidden = Boolean(table.read());
    return fill(results, table.read() && deferred(() => load(turn)));
  };
  const onchange = ({ target }) => {
    if (target.type === "search") return;
    const chosen = Object.entries({ dataset: table.read(), by, period: period.read() });
    remember([...chosen.filter(([, value]) => value), ["against", against.read() ?? ""]]);
    show();
  };
  const tableField = field("Dataset", table.input, null, table.element);
  tableField.classList.add("double");
  const controls = h(
    "div.fields",
    { onchange },
    tableField,
    rivals.length > 0 && field("Compare with", against.element),
    slicing,
  );
  const note = "Use rows that the model has not seen. Without the answers, only drift is measured.";
  return [
    isGone(datasets, "dataset") &&
      h("p.notice", "The dataset that this address names is not here. It may have been deleted."),
    isGone(rivals, "against") &&
      h("p.notice", "The model that it was compared with is not here. It may have been deleted."),
    card({ title: "Try it on other rows", note }, controls, upload),
    show(),
  ];
}

function report(model, rival, column, result) {
  const { metrics, rows, comparison, slices } = result;
  const before = [model.metrics.validation ? "Validation" : "Training", fairestMetrics(model)];
  const scored = metrics?.rows ?? rows;
  const note =
    scored === rows
      ? `On ${count(rows, "row")}.`
      : `On the ${tally(scored)} of ${count(rows, "row")} that could be scored.`;
  return [
    findings(result.findings),
    comparison && comparisonCard(model, rival, comparison),
    metrics
      ? card(
          { title: "Metrics", note },
          metricFigures(model, metrics, [before], headline(model).key),
        )
      : h("p.notice", `This table has no values of ${model.target}, so there is no score.`),
    metrics && slices && slicesCard(model, rival, column, slices),
    metrics &&
      model.target !== null &&
      card({ title: "Against the truth" }, qualityPanels(model, result, note)),
    driftCard(result),
  ];
}
