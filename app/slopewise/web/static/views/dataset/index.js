import { get, nullIfGone, path } from "../../lib/api.js";
import { allDatasets, datasetTitle, holdsRowsOf, joinDatasets } from "../../lib/datasets.js";
import { h } from "../../lib/dom.js";
import { draftOf } from "../../lib/drafts.js";
import { ago, count, listed } from "../../lib/format.js";
import { describeOptions } from "../../lib/reading.js";
import { actionButton, actionForm, deleteButton } from "../../ui/actions.js";
import { findings, pageHeader } from "../../ui/panels.js";
import { runsCard } from "../lists.js";
import { retrainView } from "../retrain.js";
import { trainCard } from "../train/form.js";
import { startingPoint } from "../train/start.js";
import { pendingChanges } from "./changes.js";
import { columnsCard } from "./columns.js";
import { readingCard } from "./reading.js";
import { rowsCard } from "./rows.js";

const MOST_REMEDIES = 6;

export async function datasetView({ params: [id], query, signal }) {
  // `typed` names a form whose own dataset was deleted.
  const draft = draftOf(location.hash, query.get("typed"));
  query.delete("typed");
  const url = path`v1/datasets/${id}`;
  const [dataset, start, datasets, runs] = await Promise.all([
    get(url).catch(nullIfGone),
    startingPoint(query),
    allDatasets(),
    runsCard({ id }, signal),
  ]);
  if (!dataset) {
    if (draft.copyTo(id)) query.set("typed", id);
    return retrainView({ query, isGone: true });
  }
  const title = datasetTitle(dataset);
  const changes = pendingChanges(dataset, draft, query);
  const remedies = ({ remedies = [] }) =>
    remedies
      .slice(0, MOST_REMEDIES)
      .map((remedy) => actionButton(remedyLabel(remedy), () => changes.openWith(remedy)));
  const consequences = h(
    "p.muted",
    "Its rows are removed for good. Models trained on it keep working.",
  );
  return [
    pageHeader({
      kind: "Dataset",
      title,
      facts: [
        count(dataset.rows, "row"),
        count(dataset.columns.length, "column"),
        `${dataset.made_from.length > 0 ? "Made" : "Uploaded"} ${ago(dataset.created_at)}`,
      ],
      actions: deleteButton(title, () => ({ url, consequences })),
    }),
    findings(dataset.findings, remedies),
    joinOffer(
      dataset,
      datasets.find((each) => each.id === start.trainedOn),
      changes,
    ),
    trainCard({ dataset, datasets, start, draft, changes }),
    runs,
    readingCard(dataset, changes),
    columnsCard(dataset, changes),
    rowsCard(dataset),
    changes.bar,
  ];
}

/** A model that is retrained on new rows usually should keep its old ones too. */
function joinOffer(dataset, earlier, changes) {
  if (!earlier || holdsRowsOf(dataset, earlier)) return null;
  const join = (force) =>
    changes.openAs(() =>
      changes.using(({ id }) => joinDatasets([earlier.id, id], force), { keeps: false }),
    );
  const question = `The model learnt from the ${count(earlier.rows, "row")} of ${datasetTitle(earlier)}. This table would replace them. Unless it holds them already, you can join the two.`;
  const button = h("button", { type: "submit" }, "Train on both");
  return actionForm(join, h("div.notice.row.spread", h("span", question), button));
}

function remedyLabel(remedy) {
  if (remedy.missing) return `Treat ${listed(remedy.missing)} as missing`;
  if (remedy.sheet) return `Read the sheet ${remedy.sheet}`;
  return `${remedy.types ? "Read" : "Set"} ${listed(describeOptions(remedy))}`;
}
