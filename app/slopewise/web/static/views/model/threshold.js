// Changing a two-class model's threshold, which makes a new version with the same weights.

import { path, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { modelTitle, modelUrl } from "../../lib/models.js";
import { onward } from "../../lib/router.js";
import { actionButton } from "../../ui/actions.js";
import { ask } from "../../ui/dialog.js";
import { field, numberIn, numberInput } from "../../ui/fields.js";

export const thresholdButton = (model) =>
  actionButton("Change the threshold", async () => {
    const arrive = onward();
    const input = numberInput(model.threshold, { min: 0, max: 1, required: true });
    const body = [
      field("Threshold", input, `It answers “${model.positive_class}” from this probability up.`),
      h(
        "p.muted",
        `This makes the newest version of ${model.name}, with the same weights. Aliases stay where they are.`,
      ),
    ];
    if (!(await ask({ title: "Change the threshold", action: "Make a version", body }))) return;
    const made = await post(modelUrl(model, "versions"), { threshold: numberIn(input) });
    arrive(path`#/models/${made.id}`, `${modelTitle(made)} is ready.`);
  });
