import { get, nullIfGone, path } from "../../lib/api.js";
import { ago, count } from "../../lib/format.js";
import { deleteButton } from "../../ui/actions.js";
import { findings, pageHeader } from "../../ui/panels.js";
import { trainCard } from "../train/form.js";
import { columnsCard } from "./columns.js";
import { readingCard } from "./reading.js";
import { rowsCard } from "./rows.js";

export async function datasetView({ params: [id], query }) {
  const url = path`v1/datasets/${id}`;
  const [dataset, spec, others] = await Promise.all([
    get(url),
    startingSpec(query),
    get("v1/datasets?limit=20"),
  ]);
  const consequence = "Its rows are removed for good. Models trained on it keep working.";
  return [
    pageHeader({
      kind: "Dataset",
      title: dataset.name,
      facts: [
        count(dataset.rows, "row"),
        count(dataset.columns.length, "column"),
        `Uploaded ${ago(dataset.created_at)}`,
      ],
      actions: deleteButton({ url, name: dataset.name, consequence }),
    }),
    findings(dataset.findings),
    trainCard(dataset, spec, others.items),
    readingCard(dataset),
    columnsCard(dataset),
    rowsCard(dataset),
  ];
}

/** The form starts from an earlier `job`, with the `steps` of a model, or from just a `target`. */
async function startingSpec(query) {
  const [job, model] = await Promise.all([
    query.has("job") && get(path`v1/jobs/${query.get("job")}`).catch(nullIfGone),
    query.has("steps") && get(path`v1/models/${query.get("steps")}`),
  ]);
  const spec = job ? job.spec : { target: query.get("target") };
  return model
    ? { ...spec, features: { ...spec.features, steps: model.steps, search: false } }
    : spec;
}
