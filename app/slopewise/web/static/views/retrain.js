// Choosing a table for the settings of an earlier model, job or form.

import { allDatasets, datasetAddress } from "../lib/datasets.js";
import { h } from "../lib/dom.js";
import { card, pageHeader } from "../ui/panels.js";
import { uploader } from "../ui/upload.js";
import { datasetList } from "./lists.js";
import { hasOrigin, startingPoint } from "./train/start.js";

export async function retrainView({ query, isGone = false }) {
  const [{ origin, model }, datasets] = await Promise.all([startingPoint(query), allDatasets()]);
  const address = (dataset) => datasetAddress(dataset) + (query.size > 0 ? `?${query}` : "");
  // Only a model remembers how a deleted table was read.
  const note = model
    ? "It will be read as the model's own table was, with the same types and missing markers."
    : hasOrigin(query) &&
      "No model is left to say how the first table was read, so check the types and missing markers.";
  // Only a form that was filled in for the table shows that it ever existed.
  const absence = query.has("typed")
    ? "That table has been deleted."
    : "There is no such table. It may have been deleted.";
  return [
    pageHeader({
      kind: isGone && !hasOrigin(query) ? "Dataset" : "Retrain",
      title: "Choose a table",
      facts: [
        query.has("typed")
          ? "The form will be as you left it"
          : origin && ["The form will start with the settings of ", origin],
      ],
    }),
    isGone && h("p.notice", absence),
    card(
      { title: "Upload a table", note },
      uploader({ address, like: model?.id, list: location.hash }),
    ),
    datasets.length > 0 && card({ title: "Or pick a dataset" }, datasetList(datasets, address)),
  ];
}
