import { h } from "../../lib/dom.js";
import { count, number } from "../../lib/format.js";
import { metricsCard } from "../../ui/metrics.js";
import { card } from "../../ui/panels.js";
import { table } from "../../ui/table.js";
import { picture } from "./picture.js";
import { qualityCard } from "./quality.js";
import { modelFindings } from "./remedies.js";
import { thresholdButton } from "./threshold.js";

export function overview(model, { dataset, query }) {
  return [
    modelFindings(model),
    metricsCard(model, model.classes?.length === 2 && thresholdButton(model)),
    picture(model, dataset, query),
    model.centroids ? centres(model.centroids) : qualityCard(model, dataset),
  ];
}

function centres(centroids) {
  const column = (term) => ({
    title: term,
    numeric: true,
    cell: (row) => number(row.center[term]),
  });
  const columns = [
    { title: "Cluster", cell: (row) => h("strong", row.cluster) },
    { title: "Size", numeric: true, cell: (row) => count(row.size, "row") },
    ...Object.keys(centroids[0].center).map(column),
  ];
  return card({ title: "Centres", note: "In the columns' own units." }, table(columns, centroids));
}
