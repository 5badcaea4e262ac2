// Changing a two-class model's threshold, which makes a new version with the same weights.

import { post } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { percent } from "../../lib/format.js";
import { modelAddress, modelTitle, modelUrl } from "../../lib/models.js";
import { onward } from "../../lib/router.js";
import { actionButton } from "../../ui/actions.js";
import { ask } from "../../ui/dialog.js";
import { field, numberIn, numberInput } from "../../ui/fields.js";
import { deferred } from "../../ui/states.js";
import { table } from "../../ui/table.js";
import { unlessLarge } from "./quality.js";

export const thresholdButton = (model, dataset) =>
  actionButton("Change the threshold", () => {
    const arrive = onward();
    const input = numberInput(model.threshold, { min: 0, max: 1, required: true });
    const body = [
      field("Threshold", input, `It answers “${model.positive_class}” from this probability up.`),
      dataset
        ? deferred(() => unlessLarge(dataset, () => preview(model, dataset, input)))
        : h("p.muted", "Its table is not here, so there is no preview. Evaluate the new version."),
      h(
        "p.muted",
        `This makes the newest version of ${model.name}, with the same weights. Aliases stay where they are.`,
      ),
    ];
    const work = async () => {
      const made = await post(modelUrl(model, "versions"), { threshold: numberIn(input) });
      arrive(modelAddress(made), `${modelTitle(made)} is ready.`);
    };
    return ask({ title: "Change the threshold", action: "Make a version", body, work });
  });

/** What the typed threshold would catch and cost, read off the ROC curve of the training rows. */
async function preview(model, dataset, input) {
  const { metrics, curves } = await post(modelUrl(model, "evaluate"), { dataset_id: dataset.id });
  const [{ thresholds, true_positive_rate, false_positive_rate }] = curves.roc;
  const totals = metrics.confusion.map(([a, b]) => a + b);
  const share = totals[model.classes.indexOf(model.positive_class)] / (totals[0] + totals[1]);
  const outcomes = (threshold) => {
    const point = thresholds.findLastIndex((each) => each === null || each >= threshold);
    const [caught, alarms] = [true_positive_rate[point], false_positive_rate[point]];
    const [hits, misfires] = [share * caught, (1 - share) * alarms];
    const precision = hits + misfires > 0 ? hits / (hits + misfires) : null;
    return { caught, alarms, precision, accuracy: hits + (1 - share) - misfires };
  };
  const positive = `“${model.positive_class}”`;
  const lines = [
    [`Catches, of the rows that are ${positive}`, "caught"],
    ["False alarms, among the others", "alarms"],
    [`Right when it answers ${positive}`, "precision"],
    ["Right in all", "accuracy"],
  ];
  const slot = h("div", { role: "status" });
  const column = (title, threshold) => ({
    title,
    numeric: true,
    cell: ([, key]) => percent(threshold === undefined ? null : outcomes(threshold)[key]),
  });
  input.oninput = () => {
    const about = { title: "On the training rows, about", cell: ([label]) => label };
    fill(
      slot,
      table([about, column("Now", model.threshold), column("New", numberIn(input))], lines),
    );
  };
  input.oninput();
  const { recall = null, precision = null } = model.metrics.validation ?? {};
  const unseen =
    recall !== null &&
    precision !== null &&
    `Training rows may flatter it. On unseen rows it now catches ${percent(recall)}, and is right in ${percent(precision)} of its ${positive} answers.`;
  return [slot, unseen && h("small", unseen)];
}
