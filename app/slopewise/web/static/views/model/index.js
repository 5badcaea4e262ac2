import { get, path } from "../../lib/api.js";
import { trainingTable } from "../../lib/datasets.js";
import { h } from "../../lib/dom.js";
import { ago, count, number, words } from "../../lib/format.js";
import { usedInputs } from "../../lib/models.js";
import { badge, datasetLink, pageHeader } from "../../ui/panels.js";
import { deferred } from "../../ui/states.js";
import { retrainAddress } from "../train/start.js";
import { deploy } from "./deploy.js";
import { effects } from "./effects.js";
import { evaluate } from "./evaluate.js";
import { overview } from "./overview.js";
import { predict } from "./predict.js";
import { traffic } from "./traffic.js";
import { training } from "./training.js";
import { deleteVersionButton } from "./versions.js";
import { weights } from "./weights.js";

const TABS = { overview, effects, weights, training, predict, evaluate, deploy, traffic };

export const TAB_NAMES = Object.keys(TABS);

export async function modelView({ params: [ref, tab = "overview"], query }) {
  const model = await get(path`v1/models/${ref}`);
  const dataset = await trainingTable(model);
  // The tabs name the version, since an alias may move between one and the next.
  const link = (name) =>
    h(
      "a",
      { href: path`#/models/${model.id}/${name}`, "aria-current": name === tab && "page" },
      words(name),
    );
  // A clustering has centres, which the overview shows, and no weights.
  const tabs = TAB_NAMES.filter((name) => name !== "weights" || model.task !== "clustering");
  return [
    header(model, dataset),
    h("nav.tabs", { "aria-label": "Model" }, tabs.map(link)),
    deferred(() => TABS[tab](model, { dataset, query })),
  ];
}

function header(model, dataset) {
  const { target, dataset_id, job_id } = model;
  return pageHeader({
    kind: `${model.task} model`,
    title: model.name,
    badges: [
      badge(`Version ${model.version}`),
      model.aliases.map((alias) => badge(alias, "alias")),
    ],
    facts: [
      [
        target === null
          ? `${count(model.centroids.length, "cluster")}`
          : ["Predicts ", h("strong", target)],
        ` from ${count(usedInputs(model).length, "column")}`,
      ],
      familyFact(model),
      count(model.fit.rows, "row"),
      dataset_id && datasetLink(dataset),
      job_id
        ? h("a", { href: path`#/jobs/${job_id}` }, `Trained ${ago(model.created_at)}`)
        : `Added ${ago(model.created_at)}`,
    ],
    actions: [
      h("a.button", { href: retrainAddress(model) }, "Adjust and retrain"),
      dataset && h("a.button", { href: path`#/retrain?model=${model.id}` }, "Retrain on new rows"),
      deleteVersionButton(model),
    ],
  });
}

function familyFact({ task, family, quantile, exposure_column }) {
  if (task !== "regression" || family === "gaussian") return null;
  const name = family === "quantile" ? `Quantile ${number(quantile)}` : words(family);
  return exposure_column ? `${name}, per unit of ${exposure_column}` : name;
}
