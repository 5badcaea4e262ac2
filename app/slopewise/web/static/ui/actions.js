// Buttons and forms that call the service: busy while they wait, and clear when they fail.

import { remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go } from "../lib/router.js";
import { ask, tell } from "./dialog.js";
import { problem, prose } from "./states.js";

/** Runs `work` unless `control` is still busy. Disabling it instead would drop keyboard focus. */
export async function whileBusy(control, work, onError = reportInDialog) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    onError(error);
  } finally {
    control.ariaBusy = null;
  }
}

export function actionButton(label, work, selector = "button") {
  const button = h(selector, { type: "button", onclick: () => whileBusy(button, work) }, label);
  return button;
}

/** A form that shows a refusal under its fields. */
export function actionForm(work, ...children) {
  const refusal = h("div.optional");
  const onsubmit = (event) => {
    event.preventDefault();
    fill(refusal);
    whileBusy(form.querySelector("button[type=submit]"), work, (error) => {
      fill(refusal, problem(error)).scrollIntoView({ block: "nearest" });
    });
  };
  const form = h("form.stack", { onsubmit }, children, refusal);
  // The browser cannot point at a bad value in a section that is folded away.
  const unfold = ({ target }) => target.closest("details")?.setAttribute("open", "");
  form.addEventListener("invalid", unfold, { capture: true });
  return form;
}

export const submitButton = (label) => h("button.primary", { type: "submit" }, label);

export function deleteButton({ url, name, consequence }) {
  const question = { title: `Delete ${name}?`, action: "Delete", danger: true };
  return actionButton("Delete", async () => {
    if (!(await ask({ ...question, body: h("p.muted", consequence) }))) return;
    await remove(url);
    go("#/");
  });
}

function reportInDialog(error) {
  tell("That did not work", prose(error.message));
}
