import { h } from "../lib/dom.js";

/** Shows a modal question, and resolves to whether the user went ahead. */
export function ask({ title, body, action, danger = false }) {
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h(
      "form.stack",
      { method: "dialog" },
      h("h2", title),
      body,
      h(
        "div.row.end",
        h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
        h(danger ? "button.danger" : "button.primary", { value: "yes" }, action),
      ),
    ),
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
    h("div.stack", h("h2", title), h("p", message), close),
  );
  document.body.append(dialog);
  dialog.showModal();
}
