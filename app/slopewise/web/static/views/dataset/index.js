import { get, path } from "../../lib/api.js";
import { allDatasets, joinDatasets } from "../../lib/datasets.js";
import { h } from "../../lib/dom.js";
import { draftOf } from "../../lib/drafts.js";
import { ago, count, listed } from "../../lib/format.js";
import { describeOptions } from "../../lib/reading.js";
import { actionButton, deleteButton } from "../../ui/actions.js";
import { findings, pageHeader } from "../../ui/panels.js";
import { runsCard } from "../lists.js";
import { retrainView } from "../retrain.js";
import { trainCard } from "../train/form.js";
import { hasOrigin, startingPoint } from "../train/start.js";
import { pendingChanges } from "./changes.js";
import { columnsCard } from "./columns.js";
import { readingCard } from "./reading.js";
import { rowsCard } from "./rows.js";

const MOST_REMEDIES = 6;

export async function datasetView({ params: [id], query, signal }) {
  const draft = draftOf();
  const url = path`v1/datasets/${id}`;
  const unlessRetraining = (error) => {
    if (error.status !== 404 || !hasOrigin(query)) throw error;
  };
  const [dataset, start, datasets, runs] = await Promise.all([
    get(url).catch(unlessRetraining),
    startingPoint(query),
    allDatasets(),
    runsCard({ id }, signal),
  ]);
  if (!dataset) return retrainView({ query, isGone: true });
  const { title = dataset.name, changes: differences = [] } =
    datasets.find((each) => each.id === id) ?? {};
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
        listed(differences),
        `Uploaded ${ago(dataset.created_at)}`,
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
  if (
    !earlier ||
    (earlier.name === dataset.name && earlier.rows === dataset.rows) ||
    dataset.rows > earlier.rows
  )
    return null;
  const join = () =>
    changes.openAs(async () => joinDatasets([earlier.id, (await changes.apply()).id]));
  return h(
    "div.notice.row.spread",
    h(
      "span",
      `The model learnt from the ${count(earlier.rows, "row")} of ${earlier.title}. This table would replace them.`,
    ),
    actionButton("Train on both", join),
  );
}

function remedyLabel(remedy) {
  if (remedy.missing) return `Treat ${listed(remedy.missing)} as missing`;
  if (remedy.sheet) return `Read the sheet ${remedy.sheet}`;
  return `${remedy.types ? "Read" : "Set"} ${listed(describeOptions(remedy))}`;
}
