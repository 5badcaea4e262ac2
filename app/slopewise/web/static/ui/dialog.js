import { fill, h } from "../lib/dom.js";
import { refuse, whileBusy } from "./actions.js";

/**
 * Shows a modal question, and resolves to whether the user went ahead. If there is `work`, the
 * dialog stays open until that succeeds, so a refusal costs nothing that was typed.
 */
export function ask({ title, body, action, work, danger = false, isWide = false }) {
  const refusal = h("div.optional");
  const button = h(danger ? "button.danger" : "button.primary", action);
  const finish = async () => {
    fill(refusal);
    await work?.();
    dialog.close("yes");
  };
  const onsubmit = (event) => {
    event.preventDefault();
    whileBusy(button, finish, (error) => refuse(refusal, error));
  };
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const dialog = h(
    isWide ? "dialog.roomy" : "dialog",
    { "aria-label": title },
    h("form.stack", { onsubmit }, h("h2", title), body, refusal, h("div.row.end", cancel, button)),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

export function tell(title, message) {
  const close = h("form.row.end", { method: "dialog" }, h("button", "Close"));
  const dialog = h(
    "dialog",
    { role: "alertdialog", "aria-label": title, onclose: () => dialog.remove() },
    h("div.stack", h("h2", title), message, close),
  );
  document.body.append(dialog);
  dialog.showModal();
}
