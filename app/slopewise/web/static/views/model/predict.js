// A form made from the model's inputs, and a place to score a whole file.

import { download, fileForm, post } from "../../lib/api.js";
import { curlCommand } from "../../lib/curl.js";
import { fill, h } from "../../lib/dom.js";
import { extent } from "../../lib/format.js";
import { modelUrl, typicalValue, usedInputs } from "../../lib/models.js";
import { actionForm, submitButton, whileBusy } from "../../ui/actions.js";
import { dropZone, field, numberIn, numberInput, select, uniqueId } from "../../ui/fields.js";
import { card, codeBlock, fold } from "../../ui/panels.js";
import { problem } from "../../ui/states.js";
import { explanation } from "./explanation.js";

const MOST_LEVELS_IN_A_MENU = 50;

export async function predict(model) {
  const controls = (usedInputs(model).length ? usedInputs(model) : model.inputs).map(control);
  const [answer, command] = [h("div.stack", { "aria-live": "polite" }), h("div")];
  const url = modelUrl(model, "predict");
  let latest;
  const update = async () => {
    const row = Object.fromEntries(controls.map(({ name, read }) => [name, read() ?? null]));
    const interval = model.has_intervals ? 0.9 : undefined;
    const body = (latest = { rows: [row], explain: model.task !== "clustering", interval });
    const shown = await post(url, body).then(
      ({ predictions }) => explanation(model, predictions[0]),
      problem,
    );
    if (body !== latest) return;
    fill(answer, shown);
    fill(command, codeBlock(curlCommand(url, body)));
  };
  await update();
  const form = actionForm(
    update,
    h(
      "div.fields",
      { onchange: update },
      controls.map(({ element }) => element),
    ),
    submitButton("Predict"),
  );
  const note = "They start at typical values. A blank is a missing value.";
  return [
    h(
      "div.columns.top",
      card({ title: "Inputs", note }, form, fold("The same with curl", command)),
      card({ title: "Prediction" }, answer),
    ),
    scoreFile(model),
  ];
}

function control(input) {
  const { name, type, min, levels } = input;
  const value = typicalValue(input);
  const hint = min !== null && extent(input);
  if (type === "number") {
    const box = numberInput(value);
    return { name, element: field(name, box, hint), read: () => numberIn(box) };
  }
  if (type !== "datetime" && levels.length <= MOST_LEVELS_IN_A_MENU) {
    const box = select([...levels, ["", "(missing)"]], value ?? "");
    return { name, element: field(name, box), read: () => box.value || null };
  }
  const suggestions = h(
    "datalist",
    { id: uniqueId() },
    levels.map((value) => h("option", { value })),
  );
  const box = h("input", { value, list: levels.length > 0 && suggestions.id });
  return { name, element: [field(name, box, hint), suggestions], read: () => box.value || null };
}

function scoreFile(model) {
  const outcome = h("div.optional", { role: "status" });
  const score = async (file) => {
    fill(outcome);
    const filename = `${file.name.replace(/\.[^.]*$/, "")}-predictions.csv`;
    const request = { method: "POST", body: fileForm(file), headers: { Accept: "text/csv" } };
    await download(modelUrl(model, "predict"), filename, request);
    fill(outcome, h("p.muted", "Saved as ", h("strong", filename), "."));
  };
  const zone = dropZone(
    "Drop a file to score, or choose one",
    "It comes back as CSV with a prediction column.",
    (file) =>
      whileBusy(
        zone,
        () => score(file),
        (error) => fill(outcome, problem(error)),
      ),
  );
  return card({ title: "Score a file" }, zone, outcome);
}
