// A model on any stored dataset: its score, its drift, its slices, and how it does against a rival.

import { get, getAll, path, post } from "../../lib/api.js";
import { allDatasets } from "../../lib/datasets.js";
import { fill, h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { fairestMetrics, modelTitle, modelUrl } from "../../lib/models.js";
import { remember } from "../../lib/router.js";
import { datasetMenu } from "../../ui/choosers.js";
import { driftCard } from "../../ui/drift.js";
import { choice, field } from "../../ui/fields.js";
import { metricFigures } from "../../ui/metrics.js";
import { card, findings } from "../../ui/panels.js";
import { deferred } from "../../ui/states.js";
import { uploader } from "../../ui/upload.js";
import { comparisonCard, slicesCard } from "./comparison.js";
import { qualityPanels, unlessLarge } from "./quality.js";

const PERIODS = [
  [null, "Automatic"],
  ...["hour", "day", "week", "month", "year"].map((period) => [period, period]),
];

export async function evaluate(model, { query }) {
  const [datasets, models] = await Promise.all([allDatasets(), getAll("v1/models")]);
  const rivals = models.filter(
    ({ id, task, target }) =>
      id !== model.id && target !== null && target === model.target && task === model.task,
  );
  const holdsProduction = ({ name, aliases }) =>
    name === model.name && aliases.includes("production");
  const table = datasetMenu(datasets, query.get("dataset"), "Choose…");
  const named = (rival) => [rival.id, [modelTitle(rival), ...rival.aliases].join(", ")];
  const against = choice(
    [[null, "Nothing"], ...rivals.map(named)],
    query.has("against")
      ? query.get("against") || null
      : (rivals.find(holdsProduction)?.id ?? null),
  );
  const period = choice(PERIODS, query.get("period"));
  const [slicing, results] = [h("div.contents"), h("div")];
  const upload = h(
    "div.stack",
    uploader({ address: ({ id }) => path`#/models/${model.id}/evaluate?dataset=${id}` }),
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
    const body = {
      dataset_id: dataset.id,
      against: against.read(),
      by: column?.name,
      period: isDated ? period.read() : null,
    };
    const rival = rivals.find(({ id }) => id === body.against);
    return unlessLarge(dataset, async () =>
      report(model, rival, body.by, await post(modelUrl(model, "evaluate"), body)),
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
  return [card({ title: "Try it on other rows", note }, controls, upload), show()];
}

function report(model, rival, by, result) {
  const { metrics, rows, comparison, slices } = result;
  const before = [model.metrics.validation ? "Validation" : "Training", fairestMetrics(model)];
  const note = `On ${count(rows, "row")}.`;
  return [
    findings(result.findings),
    comparison && comparisonCard(model, rival, comparison),
    metrics
      ? card({ title: "Metrics", note }, metricFigures(model.task, metrics, [before]))
      : h("p.notice", `This table has no values of ${model.target}, so there is no score.`),
    metrics && slices && slicesCard(model, rival, by, slices),
    metrics &&
      model.target !== null &&
      card({ title: "Against the truth" }, qualityPanels(model, result, note)),
    driftCard(result),
  ];
}
