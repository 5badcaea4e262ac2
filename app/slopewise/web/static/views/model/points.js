// A two-class model as a scorecard. One scale serves its effects, predictions, table and report.

import { h } from "../../lib/dom.js";
import { draftOf } from "../../lib/drafts.js";
import { hasWords, modelUrl } from "../../lib/models.js";
import { checkbox, field, labelled, numberIn, numberInput } from "../../ui/fields.js";

const SCALE = [
  ["base_points", "Base points", 600, {}],
  ["base_odds", "Base odds against", 50, { min: 1e-9 }],
  ["pdo", "Points to double them", 20, { min: 1e-9 }],
];

export const canHavePoints = (model) => model.classes?.length === 2 && !hasWords(model);

const draftFor = ({ name }) => draftOf(`points ${name}`);

/** The options that ask the service for points, or none while the model is shown in weights. */
export function pointsOptions(model) {
  const { isOn = model.spec?.features.search_bands, ...scale } = draftFor(model).get("scale") ?? {};
  if (!(isOn && canHavePoints(model))) return {};
  const usual = Object.fromEntries(SCALE.map(([key, , value]) => [key, value]));
  return { ...usual, whole_points: true, ...scale };
}

export const exportUrl = (model, format) =>
  modelUrl(model, `export?${new URLSearchParams({ format, ...pointsOptions(model) })}`);

/** A switch for points, and the fields of their scale. `onChange` is called once one is valid. */
export function pointsFields(model, onChange) {
  const draft = draftFor(model);
  const kept = draft.get("scale") ?? {};
  const isOn = checkbox("pdo" in pointsOptions(model), { role: "switch" });
  const whole = checkbox(kept.whole_points ?? true);
  const boxes = SCALE.map(([key, label, placeholder, limits]) => ({
    key,
    label,
    input: numberInput(kept[key], { placeholder, ...limits }),
  }));
  const scale = h(
    "div.fields.bottom",
    { hidden: !isOn.checked },
    boxes.map(({ label, input }) => field(label, input)),
    labelled(whole, "Whole points"),
  );
  const onchange = () => {
    scale.hidden = !isOn.checked;
    if (isOn.checked && !boxes.every(({ input }) => input.reportValidity())) return;
    const typed = boxes.map(({ key, input }) => [key, numberIn(input)]);
    draft.set("scale", {
      isOn: isOn.checked,
      whole_points: whole.checked,
      ...Object.fromEntries(typed),
    });
    onChange();
  };
  return h("div.stack.tight", { onchange }, labelled(isOn, "Show as points"), scale);
}
