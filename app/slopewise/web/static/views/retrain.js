// Choosing a table for the settings of an earlier model or job.

import { allDatasets, datasetAddress } from "../lib/datasets.js";
import { h } from "../lib/dom.js";
import { card, pageHeader } from "../ui/panels.js";
import { uploader } from "../ui/upload.js";
import { datasetList } from "./lists.js";
import { startingPoint } from "./train/start.js";

export async function retrainView({ query, isGone = false }) {
  const [{ origin }, datasets] = await Promise.all([startingPoint(query), allDatasets()]);
  const address = (dataset) => `${datasetAddress(dataset)}?${query}`;
  return [
    pageHeader({
      kind: "Retrain",
      title: "Choose a table",
      facts: [origin && ["The form will start with the settings of ", origin]],
    }),
    isGone && h("p.notice", "The table that it was trained on has been deleted."),
    card({ title: "Upload a table" }, uploader({ address, like: query.get("model") })),
    datasets.length > 0 && card({ title: "Or pick a dataset" }, datasetList(datasets, address)),
  ];
}
