// The training form: a target and one switch, with everything else a level deeper.

import { path, post } from "../../lib/api.js";
import { curlCommand } from "../../lib/curl.js";
import { fill, h } from "../../lib/dom.js";
import { go } from "../../lib/router.js";
import { actionForm, submitButton } from "../../ui/actions.js";
import { checkbox, choice, field, labelled } from "../../ui/fields.js";
import { card, codeBlock, fold } from "../../ui/panels.js";
import { optionFields, section } from "./options.js";
import { stepsEditor } from "./steps.js";

/** `start` is the spec that the form opens with, and `datasets` those it may validate on. */
export function trainCard(dataset, start, datasets) {
  const { features = {} } = start;
  const names = dataset.columns.map(({ name }) => name);
  const targets = [...names.map((name) => [name, name]), [null, "Nothing: find clusters"]];
  const target = choice(
    targets,
    start.task === "clustering" ? null : (start.target ?? names.at(-1)),
  );
  const search = checkbox(features.search, { role: "switch" });
  const options = optionFields(dataset, start, datasets);
  const inputs = inputPicker(names, features);
  const steps = stepsEditor(dataset.columns, features.steps ?? []);
  const command = h("div");

  const spec = () => {
    const chosen = target.read();
    const basics = chosen === null ? { task: "clustering" } : { target: chosen };
    const rest = options.read(chosen);
    const features = {
      ...inputs.read([chosen, rest.weight_column]),
      ...rest.features,
      ...(steps.read().length > 0 && { steps: steps.read() }),
      ...(search.checked && chosen !== null && { search: true }),
    };
    return {
      dataset_id: dataset.id,
      ...basics,
      ...rest,
      ...(Object.keys(features).length > 0 && { features }),
    };
  };
  const train = async () => go(path`#/jobs/${(await post("v1/jobs", spec())).id}`);
  const more = fold(
    "More options",
    options.element,
    section("Inputs", inputs.element),
    section("Feature steps", steps.element),
  );
  more.open = "solver" in start || "features" in start;
  const form = actionForm(
    train,
    h(
      "div.train",
      field("Column to predict", target.element),
      labelled(
        search,
        "Search for bins and crosses",
        h("small", "Slower, and often much more accurate."),
      ),
      submitButton("Train"),
    ),
    h("div.stack.tight", more, fold("The same with curl", command)),
  );
  const update = () => {
    search.disabled = target.read() === null;
    inputs.setTarget(target.read());
    options.showFor(target.read());
    fill(command, codeBlock(curlCommand("v1/jobs", spec())));
  };
  // Under the old name, a model of something else would replace the one that callers use.
  target.element.addEventListener("input", () => options.forget("name"));
  form.addEventListener("input", update);
  update();
  return card({ title: "Train a model" }, form);
}

/** The service leaves identifiers out, unless the spec lists its columns outright. */
function inputPicker(names, { columns, exclude = [] }) {
  const isUsed = (name) => (columns?.includes(name) ?? true) && !exclude.includes(name);
  const boxes = names.map((name) => checkbox(isUsed(name)));
  const outright = checkbox(Boolean(columns), { role: "switch" });
  return {
    element: [
      h(
        "div.fields.ticks",
        names.map((name, i) => labelled(boxes[i], name)),
      ),
      labelled(
        outright,
        "Use exactly the ticked columns",
        h("small", "Otherwise identifiers are left out, and clusters use only numbers."),
      ),
    ],
    setTarget: (target) => boxes.forEach((box, i) => (box.parentNode.hidden = names[i] === target)),
    read(reserved) {
      const where = (isTicked) =>
        names.filter((name, i) => boxes[i].checked === isTicked && !reserved.includes(name));
      if (outright.checked) return { columns: where(true) };
      return where(false).length > 0 ? { exclude: where(false) } : {};
    },
  };
}
