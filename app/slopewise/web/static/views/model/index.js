import { get, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { ago, count, words } from "../../lib/format.js";
import { modelTitle, modelUrl, usedInputs } from "../../lib/models.js";
import { deleteButton } from "../../ui/actions.js";
import { badge, pageHeader } from "../../ui/panels.js";
import { deferred } from "../../ui/states.js";
import { deploy } from "./deploy.js";
import { effects } from "./effects.js";
import { overview } from "./overview.js";
import { predict } from "./predict.js";
import { training } from "./training.js";
import { weights } from "./weights.js";

const TABS = { overview, effects, weights, training, predict, deploy };

export const TAB_NAMES = Object.keys(TABS);

export async function modelView({ params: [ref, tab = "overview"], query }) {
  const model = await get(path`v1/models/${ref}`);
  const link = (name) =>
    h(
      "a",
      { href: path`#/models/${ref}/${name}`, "aria-current": name === tab && "page" },
      words(name),
    );
  // A clustering has centres, which the overview shows, and no weights.
  const tabs = TAB_NAMES.filter((name) => name !== "weights" || model.task !== "clustering");
  return [
    header(model),
    h("nav.tabs", { "aria-label": "Model" }, tabs.map(link)),
    deferred(() => TABS[tab](model, query)),
  ];
}

function header(model) {
  const { target, dataset_id, job_id } = model;
  const again = path`#/datasets/${dataset_id}?job=${job_id}`;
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
      count(model.fit.rows, "row"),
      `${job_id ? "Trained" : "Imported"} ${ago(model.created_at)}`,
    ],
    actions: [
      dataset_id && job_id && h("a.button", { href: again }, "Adjust and retrain"),
      deleteButton({
        url: modelUrl(model),
        name: modelTitle(model),
        consequence: "This version will stop answering predictions. Other versions stay.",
      }),
    ],
  });
}
