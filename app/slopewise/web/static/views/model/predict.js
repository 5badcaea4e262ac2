// A form made from the model's inputs, and a place to score a whole file.

import { curlCommand } from "../../lib/curl.js";
import { fill, h } from "../../lib/dom.js";
import { draftOf } from "../../lib/drafts.js";
import { listed } from "../../lib/format.js";
import { modelUrl, tryRows, typicalValue, usedInputs } from "../../lib/models.js";
import { refresh } from "../../lib/router.js";
import { actionForm, submitButton } from "../../ui/actions.js";
import { choice, field } from "../../ui/fields.js";
import { card, codeBlock, fold } from "../../ui/panels.js";
import { empty, problem } from "../../ui/states.js";
import { explanation } from "./explanation.js";
import { canHavePoints, pointsFields, pointsOptions } from "./points.js";
import { scoringCard } from "./scoring.js";
import { rowOf, valueField } from "./values.js";

const MOST_REASONS = 10_000;
const PAUSE_MS = 300;

export async function predict(model) {
  // Versions of a name share their values, so that one row can be tried on each.
  const draft = draftOf(`predict ${model.name}`);
  const typed = new Map(Object.entries(draft.get("row") ?? {}));
  const inputs = usedInputs(model).length ? usedInputs(model) : model.inputs;
  const isOnlyText = inputs.every(({ text }) => text);
  // A lone text is explained by its words.
  const hasReasons = model.task !== "clustering" && !(isOnlyText && inputs.length === 1);
  const fields = inputs.map((input) =>
    valueField(input, typed.has(input.name) ? typed.get(input.name) : typicalValue(input)),
  );
  const [answer, command] = [h("div.stack.result", { "aria-live": "polite" }), h("div")];
  const url = modelUrl(model, "predict");
  const direction = choice(directions(model), draft.get("direction") ?? null);
  direction.element.oninput = () => {
    draft.set("direction", direction.read());
    update();
  };
  const shared = () => ({
    ...pointsOptions(model),
    ...(direction.read() && { reasons_direction: direction.read() }),
  });
  let [latest, timer] = [];
  const update = async () => {
    clearTimeout(timer);
    const wrong = fields.filter(({ isValid }) => !isValid()).map(({ name }) => name);
    // With nothing to read, a model of text would still give a confident answer.
    const isBlank = isOnlyText && fields.every(({ read }) => read() === null);
    if (wrong.length > 0 || isBlank) {
      const advice = isBlank ? "Type a text" : `Correct ${listed(wrong)}`;
      latest = null;
      fill(command, empty(`${advice} to see the command.`));
      fill(answer, empty(`${advice} to see a prediction.`)).ariaBusy = null;
      return;
    }
    const interval = model.has_intervals ? 0.9 : undefined;
    const body = (latest = {
      rows: [rowOf(fields)],
      ...(model.task !== "clustering" && {
        explain: true,
        reasons: Math.min(fields.length, MOST_REASONS),
      }),
      interval,
      ...shared(),
    });
    answer.ariaBusy = "true";
    fill(command, codeBlock(curlCommand(url, body)));
    const shown = await tryRows(model, body).then(
      ({ predictions }) => explanation(model, predictions[0], body),
      problem,
    );
    if (body !== latest) return;
    fill(answer, shown).ariaBusy = null;
  };
  const oninput = () => {
    draft.set("row", Object.fromEntries(fields.map(({ name, typed }) => [name, typed()])));
    [latest, answer.ariaBusy, reset.hidden] = [null, "true", false];
    clearTimeout(timer);
    timer = setTimeout(update, PAUSE_MS);
  };
  const forget = () => {
    draft.set("row", undefined);
    refresh();
  };
  const reset = h(
    "button.link",
    { onclick: forget, hidden: typed.size === 0 },
    isOnlyText ? "Clear" : "Back to typical values",
  );
  await update();
  const submit = async () => {
    await update();
    answer.firstChild.scrollIntoView({ block: "nearest" });
  };
  const form = actionForm(
    submit,
    h(
      "div.fields",
      { oninput },
      fields.map(({ element }) => element),
    ),
    submitButton("Predict"),
  );
  const reasonsField = field("Reasons", direction.element);
  reasonsField.classList.add("double");
  const note = !isOnlyText && "They start at typical values. A blank is a missing value.";
  return [
    h(
      "div.columns.top",
      card(
        { title: "Inputs", note, actions: reset },
        form,
        hasReasons &&
          h(
            "div.group.stack",
            h("div.fields", reasonsField),
            canHavePoints(model) && pointsFields(model, update),
          ),
        fold("The same with curl", command),
      ),
      card({ title: "Prediction" }, answer),
    ),
    scoringCard(model, shared),
  ];
}

function directions({ positive_class }) {
  const [up, down] =
    positive_class === null
      ? ["that raise the score", "that lower the score"]
      : [`for “${positive_class}”`, `against “${positive_class}”`];
  return [
    [null, "All"],
    ["up", `Only those ${up}`],
    ["down", `Only those ${down}`],
  ];
}
