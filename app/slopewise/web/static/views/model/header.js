// What every tab of a model shows: which version this is, and which one callers get.

import { getAll, path } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { ago, count, listed, number, words } from "../../lib/format.js";
import { fileStem, modelAddress, usedInputs } from "../../lib/models.js";
import { downloadButton } from "../../ui/actions.js";
import { badge, datasetLink, pageHeader } from "../../ui/panels.js";
import { retrainAddress } from "../train/start.js";
import { exportUrl } from "./points.js";
import { deleteVersionButton } from "./versions.js";

export function modelHeader(model, dataset) {
  const { target, dataset_id } = model;
  const report = downloadButton(
    "Report",
    () => exportUrl(model, "report"),
    `${fileStem(model)}.html`,
  );
  report.title = "Download one file that describes the whole model, to print or hand over";
  return pageHeader({
    kind: `${model.task} model`,
    title: model.name,
    badges: [
      badge(`Version ${model.version}`),
      model.candidate && badge("Candidate"),
      model.aliases.map((alias) => badge(alias, "alias")),
    ],
    facts: [
      [
        target === null
          ? `${count(model.centroids.length, "cluster")}`
          : ["Predicts ", h("strong", target)],
        ` from ${count(usedInputs(model).filter(({ name }) => name !== model.exposure_column).length, "column")}`,
      ],
      familyFact(model),
      count(model.fit.rows, "row"),
      dataset_id && datasetLink(dataset),
      model.job_id ? trainedFact(model) : `Added ${ago(model.created_at)}`,
    ],
    actions: [
      report,
      h("a.button", { href: retrainAddress(model) }, "Adjust and retrain"),
      dataset && h("a.button", { href: path`#/retrain?model=${model.id}` }, "Retrain on new rows"),
      deleteVersionButton(model),
    ],
  });
}

function familyFact({ task, family, quantile, exposure_column, spec }) {
  if (task !== "regression" || family === "gaussian") return null;
  if (spec?.family === "auto" && !exposure_column) return "Its effects multiply";
  const name = family === "quantile" ? `Quantile ${number(quantile)}` : words(family);
  return exposure_column ? `${name}, per unit of ${exposure_column}` : name;
}

/** It becomes a link once the job is known to be there still. */
function trainedFact({ job_id, dataset_id, created_at }) {
  const text = `Trained ${ago(created_at)}`;
  const fact = h("span", text);
  const link = (jobs) =>
    jobs.some(({ id }) => id === job_id) &&
    fill(fact, h("a", { href: path`#/jobs/${job_id}` }, text));
  getAll("v1/jobs", { dataset_id }).then(link, () => {});
  return fact;
}

/** Says which versions answer callers, where that is not simply this one. */
export function liveNotice(model, versions, tab) {
  const link = (other) => h("a", { href: modelAddress(other, tab) }, `Version ${other.version}`);
  const plain = versions.find(({ candidate }) => !candidate);
  const isLive = model.aliases.length > 0 || plain?.id === model.id;
  const roles = (other) =>
    [
      other.aliases.length > 0 && `holds ${listed(other.aliases)}`,
      other === plain && "answers calls to the plain name",
    ].filter(Boolean);
  const sentences = versions
    .filter((other) => other.id !== model.id && roles(other).length > 0)
    .map((other) => [link(other), ` ${roles(other).join(", and ")}. `]);
  if (sentences.length === 0 && isLive) return null;
  const role = isLive ? "answers calls to the plain name, but holds no alias" : "is not live";
  const own = model.aliases.length > 0 ? "" : `, which ${role}`;
  return h("p.notice.calm.live", `This is version ${model.version}${own}. `, sentences);
}
