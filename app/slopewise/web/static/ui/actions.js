// Buttons and forms that call the service: busy while they wait, and clear when they fail.

import { download, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { onward } from "../lib/router.js";
import { ask, tell } from "./dialog.js";
import { problem } from "./states.js";
import { announce } from "./tray.js";

/** Runs `work` unless `control` is still busy. Disabling it instead would drop keyboard focus. */
export async function whileBusy(control, work, onError = reportInDialog) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (error.name === "AbortError") return;
    // Someone who has left the view must still hear that it failed.
    if (control.isConnected) onError(error);
    else announce(problem(error));
  } finally {
    control.ariaBusy = null;
  }
}

export function actionButton(label, work, selector = "button") {
  const button = h(selector, { type: "button", onclick: () => whileBusy(button, work) }, label);
  return button;
}

/** Shows a refusal, and whatever may answer it, where it can be seen. */
export const refuse = (slot, error, ...answers) =>
  fill(slot, problem(error), answers).scrollIntoView({ block: "nearest" });

/** The button that answers a refusal of rows that differ from earlier ones, by `work` with force. */
export const anywayButton = (error, work) =>
  error.code === "columns_differ" &&
  / with `force`/.test(error.message) &&
  actionButton("Go on anyway", work);

/** A form that shows a refusal under its button. `work(true)` is a second try, with force. */
export function actionForm(work, ...children) {
  const refusal = h("div.stack.tight.optional");
  const onsubmit = (event) => {
    event.preventDefault();
    fill(refusal);
    whileBusy(button, work, (error) =>
      refuse(
        refusal,
        error,
        anywayButton(error, () => work(true)),
      ),
    );
  };
  const form = h("form.stack", { onsubmit }, children);
  const button = form.querySelector("button[type=submit]");
  button.closest("form > *").after(refusal);
  // The browser cannot point at a bad value in a section that is folded away.
  const unfold = ({ target }) => {
    for (const fold of form.querySelectorAll("details")) fold.open ||= fold.contains(target);
  };
  form.addEventListener("invalid", unfold, { capture: true });
  return form;
}

export const downloadButton = (label, url, filename, selector) =>
  actionButton(label, () => download(url(), filename), selector);

export const submitButton = (label) => h("button.primary", { type: "submit" }, label);

/** `prepare` gives the `url` and the `consequences` as they stand when the button is pressed. */
export function deleteButton(name, prepare) {
  const question = { title: `Delete ${name}?`, action: "Delete", danger: true };
  return actionButton("Delete", async () => {
    const arrive = onward();
    const { url, consequences } = await prepare();
    if (!(await ask({ ...question, body: consequences }))) return;
    await remove(url);
    arrive("#/", `${name} was deleted.`);
  });
}

function reportInDialog(error) {
  tell("That did not work", problem(error));
}
