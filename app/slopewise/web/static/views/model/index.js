import { get, path } from "../../lib/api.js";
import { trainingTable } from "../../lib/datasets.js";
import { h } from "../../lib/dom.js";
import { words } from "../../lib/format.js";
import { modelAddress, versionsOf } from "../../lib/models.js";
import { deferred } from "../../ui/states.js";
import { deploy } from "./deploy.js";
import { effects } from "./effects.js";
import { evaluate } from "./evaluate.js";
import { liveNotice, modelHeader } from "./header.js";
import { overview } from "./overview.js";
import { predict } from "./predict.js";
import { traffic } from "./traffic.js";
import { training } from "./training.js";
import { weights } from "./weights.js";

const TABS = { overview, effects, predict, evaluate, deploy, traffic, training, weights };

// In the order in which a newcomer needs them.
const GROUPS = {
  "Read it": ["overview", "effects"],
  "Try it": ["predict", "evaluate"],
  "Serve it": ["deploy", "traffic"],
  "See the fit": ["training", "weights"],
};

export const TAB_NAMES = Object.keys(TABS);

export async function modelView({ params: [ref, tab = "overview"], query }) {
  const model = await get(path`v1/models/${ref}`);
  const [dataset, versions] = await Promise.all([trainingTable(model), versionsOf(model)]);
  // The tabs name the version, since an alias may move between one and the next.
  const link = (name) =>
    h(
      "a",
      { href: modelAddress(model, name), "aria-current": name === tab && "page" },
      words(name),
    );
  // A clustering has centres, which the overview shows, and no weights.
  const applies = (name) => name !== "weights" || model.task !== "clustering";
  const group = ([purpose, names]) =>
    h("div", h("small", purpose), names.filter(applies).map(link));
  return [
    modelHeader(model, dataset),
    liveNotice(model, versions, tab),
    h("nav.tabs", { "aria-label": "Model" }, Object.entries(GROUPS).map(group)),
    deferred(() => TABS[tab](model, { dataset, versions, query })),
  ];
}
