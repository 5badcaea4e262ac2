// The training form: a target and one switch, with everything else a level deeper.

import { path, post } from "../../lib/api.js";
import { trainingCommands } from "../../lib/curl.js";
import { fill, focusNear, h } from "../../lib/dom.js";
import { listed } from "../../lib/format.js";
import { REFIT, SEARCH } from "../../lib/labels.js";
import { onward, refresh } from "../../lib/router.js";
import { differences, TEXTBOOK, unusual } from "../../lib/spec.js";
import { actionForm, submitButton } from "../../ui/actions.js";
import { checkbox, choice, field, labelled } from "../../ui/fields.js";
import { card, codeBlock, fold } from "../../ui/panels.js";
import { announce } from "../../ui/tray.js";
import { inputPicker } from "./inputs.js";
import { optionFields, section } from "./options.js";
import { changesFrom, jobRequest } from "./request.js";
import { stepsEditor } from "./steps.js";

/** `start` is where the settings come from until the `draft` has some. */
export function trainCard(view) {
  const [slot, { draft, start }] = [h("div"), view];
  let form;
  const show = (settings) => {
    form = trainForm(view, settings ?? start.settings, () => (reset.hidden = false));
    reset.hidden = !settings;
    fill(slot, form.element);
  };
  const restart = (settings) => {
    draft.set("form", settings);
    show(settings);
  };
  const textbook = () => {
    const { "solver.learning_rate": rate, "solver.max_iterations": most, ...others } = form.read();
    const typed = unusual({ "solver.learning_rate": rate, "solver.max_iterations": most });
    const kept = Object.entries(others).filter(
      ([key]) => !/^(solver|penalty|validation)\./.test(key),
    );
    restart({ ...Object.fromEntries(kept), ...TEXTBOOK, ...typed });
    form.focus("solver.learning_rate");
  };
  const undo = () => {
    restart(undefined);
    focusNear(slot);
  };
  const reset = h("button.link", { onclick: undo }, "Reset the form");
  const title = "No scaling, penalty or validation: only a rate and a number of iterations";
  const actions = [reset, h("button", { onclick: textbook, title }, "Textbook gradient descent")];
  show(draft.get("form"));
  const note = start.isOriginGone
    ? "The job or model that it was to start from has been deleted, so check the settings."
    : start.origin && h("span", "It starts with the settings of ", start.origin, ".");
  return card({ title: "Train a model", note, actions }, slot);
}

function trainForm({ dataset, datasets, draft, changes, start: origin }, start, onEdit) {
  const names = dataset.columns.map(({ name }) => name);
  const targets = [...names.map((name) => [name, name]), [null, "Nothing: find clusters"]];
  // Free text and ids have a level for most rows, so they are no classes to predict.
  const isLikely = ({ type, distinct }) => type !== "category" || distinct <= dataset.rows / 2;
  const likeliest = dataset.columns.findLast(isLikely)?.name;
  const wanted = start.task === "clustering" ? null : (start.target ?? likeliest);
  const hasTarget = targets.some(([name]) => name === wanted);
  const target = choice(
    hasTarget ? targets : [[undefined, "Choose…"], ...targets],
    hasTarget ? wanted : undefined,
  );
  // The search is on until the user picks a solver, unless they have set it themselves.
  let searchChosen = start["features.search"];
  const search = checkbox(searchChosen ?? true, {
    role: "switch",
    oninput: () => (searchChosen = search.checked),
  });
  const refit = checkbox(Boolean(start.refit), { role: "switch" });
  const refitField = labelled(refit, REFIT, h("small", "Only the weights are fitted again."));
  const options = optionFields(dataset, start, datasets);
  const inputs = inputPicker(dataset.columns, start);
  const steps = stepsEditor(dataset.columns, start["features.steps"] ?? []);
  const [command, summary] = [h("div"), h("small")];

  const read = () => {
    const chosen = target.read();
    const settings = options.read({ target: chosen, search: search.checked });
    return {
      ...(chosen === null ? { task: "clustering" } : { target: chosen }),
      ...settings,
      ...inputs.read(rolesIn({ ...settings, target: chosen })),
      "features.steps": steps.typed(),
      "features.search": searchChosen,
      refit: refit.checked,
    };
  };
  const keepsStructure = () => refit.checked && !refitField.hidden;
  const settingsNow = () =>
    unusual({
      ...read(),
      "features.steps": steps.read(),
      "features.search": search.checked && target.read() !== null,
      refit: keepsStructure(),
    });
  const request = () => jobRequest(settingsNow(), dataset, origin);
  const train = async (force) => {
    const arrive = onward();
    draft.set("form", read());
    const submit = ({ id }) => post("v1/jobs", { ...request(), dataset_id: id, force });
    try {
      const job = await changes.using(submit, { keeps: true });
      arrive(path`#/jobs/${job.id}`, `${job.name} is training.`, () =>
        draft.markSent(changes.addressOf({ id: job.dataset_id }), "form"),
      );
    } catch (error) {
      if (error.status !== 404 || !element.isConnected) throw error;
      // Drawn again, the view offers what can take the place of whatever is gone.
      announce(h("span", "Nothing was trained: something that the form needs has been deleted."));
      refresh();
    }
  };

  const more = fold(
    ["More options ", summary],
    section("Inputs", inputs.element),
    options.element,
    section("Feature steps", steps.element),
  );
  const absent = namedColumns(start).filter((name) => !names.includes(name));
  const element = actionForm(
    train,
    absent.length > 0 &&
      h("p.notice", `The settings name ${listed(absent)}, which this table lacks.`),
    h(
      "div.train",
      field("Column to predict", target.element),
      labelled(search, SEARCH, h("small", "Slower, and often much more accurate.")),
      refitField,
      submitButton("Train"),
    ),
    h("div.stack.tight", more, fold("The same with curl", command)),
  );
  const update = () => {
    const chosen = target.read();
    target.element.setCustomValidity(chosen === undefined ? "Choose a column." : "");
    refitField.hidden = chosen === null || !changesFrom(origin.model, settingsNow());
    search.disabled = chosen === null || keepsStructure();
    search.checked = !keepsStructure() && (searchChosen ?? !("solver.method" in read()));
    inputs.showFor(rolesIn({ ...read(), target: chosen }));
    options.showFor({ target: chosen, search: search.checked });
    const spec = request();
    fill(
      summary,
      differences(spec)
        .filter((setting) => setting !== "search")
        .join(", "),
    );
    fill(command, codeBlock(trainingCommands(spec, changes.request())));
  };
  // Under the old name, a model of something else would replace the one that callers use.
  target.element.addEventListener("input", () => options.forget("name", origin.settings.name));
  element.addEventListener("input", () => {
    update();
    draft.set("form", read());
    onEdit();
  });
  changes.watch(update);
  update();
  more.open = summary.textContent !== "" || "name" in start;
  return { element, read, focus: options.focus };
}

const rolesIn = ({ target, weight_column, exposure_column }) => [
  target,
  weight_column,
  exposure_column,
];

const namedColumns = (settings) => [
  ...new Set([
    ...[
      "target",
      "weight_column",
      "exposure_column",
      "validation.order_by",
      "validation.group_by",
      "features.columns",
    ].flatMap((key) => settings[key] ?? []),
    ...Object.keys(settings["features.monotone"] ?? {}),
  ]),
];
