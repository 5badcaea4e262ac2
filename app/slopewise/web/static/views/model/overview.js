import { get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, meanWriterOf } from "../../lib/format.js";
import { modelAddress, modelUrl } from "../../lib/models.js";
import { metricsCard } from "../../ui/metrics.js";
import { card } from "../../ui/panels.js";
import { prose } from "../../ui/states.js";
import { table } from "../../ui/table.js";
import { editsCard } from "./edits.js";
import { picture } from "./picture.js";
import { qualityCard } from "./quality.js";
import { modelFindings } from "./remedies.js";
import { sizesCard } from "./sizes.js";
import { thresholdButton } from "./threshold.js";

export async function overview(model, { dataset, query }) {
  const summary = await get(modelUrl(model, "summary"));
  return [
    model.description && h("p.description", model.description),
    answers(model, summary),
    modelFindings(model),
    editsCard(model),
    // The summary has just said how the metrics were measured.
    metricsCard(model, model.classes?.length === 2 && thresholdButton(model, dataset), null),
    picture(model, dataset, query),
    sizesCard(model, dataset),
    model.centroids ? centres(model) : qualityCard(model, dataset),
    model.choices?.length > 0 &&
      card({ title: "What was chosen for you" }, sentences(model.choices)),
  ];
}

const sentences = (list) =>
  h(
    "ul.sentences",
    list.map((sentence) => h("li", prose(sentence))),
  );

/** The three questions that anyone asks first, in the words of the model's report. */
function answers(model, { quality, drivers, trust }) {
  const answer = (title, list, tab, onward) =>
    card({ title }, sentences(list), h("a.onward", { href: modelAddress(model, tab) }, onward));
  return h(
    "div.columns.answers",
    answer("How good is it?", quality, "predict", "Try a row"),
    answer("What drives it?", drivers, "effects", "See every effect"),
    answer("Can I trust it?", trust, "evaluate", "Check it on other rows"),
  );
}

function centres({ centroids, inputs }) {
  const write = (term) => meanWriterOf(inputs.find(({ name }) => name === term) ?? {});
  const column = (term) => ({
    title: term,
    numeric: true,
    cell: (row) => write(term)(row.center[term]),
  });
  const columns = [
    { title: "Cluster", cell: (row) => h("strong", row.cluster) },
    { title: "Size", numeric: true, cell: (row) => count(row.size, "row") },
    ...Object.keys(centroids[0].center).map(column),
  ];
  return card({ title: "Centres", note: "In the columns' own units." }, table(columns, centroids));
}
