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
  return [
    pageHeader({
      kind: "Retrain",
      title: "Choose a table",
      facts: [
        query.has("typed")
          ? "The form will be as you left it"
          : origin && ["The form will start with the settings of ", origin],
      ],
    }),
    isGone && h("p.notice", "That table has been deleted."),
    card(
      { title: "Upload a table", note },
      uploader({ address, like: model?.id, list: location.hash }),
    ),
    datasets.length > 0 && card({ title: "Or pick a dataset" }, datasetList(datasets, address)),
  ];
}
