// The API key: asked for when the service wants one, and kept until the tab closes.

import { ask } from "../ui/dialog.js";
import { field } from "../ui/fields.js";
import { fill, h } from "./dom.js";
import { refresh } from "./router.js";

const ITEM = "slopewise-key";
const REFUSALS = {
  predict_only_key: " It may only ask for predictions, and these pages need one that may read.",
  metrics_only_key: " It may only read /metrics, and these pages need one that may read more.",
};
let access = { may_predict: true, may_write: true };
let asking = null;

export const storedKey = () => sessionStorage.getItem(ITEM);
export const mayPredict = () => access.may_predict;
export const mayWrite = () => access.may_write;

/** Whether a refusal means that the key is valid, but not for what was asked. */
export const isLesserKey = ({ code }) => code === "read_only_key" || code in REFUSALS;

/** Asks the service what a key may do. Only one that may read takes the place of the stored key. */
export async function adoptKey(key) {
  const response = await fetch("v1/access", {
    headers: key ? { Authorization: `Bearer ${key}` } : {},
  });
  const answer = await response.json();
  if (response.status >= 500) throw new Error(answer.detail);
  if (!response.ok) throw new Error(`That key was not accepted.${REFUSALS[answer.code] ?? ""}`);
  if (key) sessionStorage.setItem(ITEM, key);
  access = answer;
  fill(
    document.querySelector(".access"),
    !access.may_write && [h("span.badge", "Read-only"), otherKeyButton("Change the key")],
  );
}

export const otherKeyButton = (label = "Use another key") =>
  h(
    "button.link",
    { type: "button", onclick: async () => (await askForKey()) && refresh() },
    label,
  );

/** Resolves to whether a key was accepted. Requests that are refused together share one dialog. */
export function askForKey() {
  asking ??= promptForKey().finally(() => (asking = null));
  return asking;
}

function promptForKey() {
  // A header cannot carry other characters.
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+" });
  return ask({
    title: "This service needs its key",
    action: "Continue",
    body: [
      h(
        "p.muted",
        "It is the value of ",
        h("code", "SLOPEWISE_API_KEY"),
        " on the server. The read key opens the pages too, but cannot change anything.",
      ),
      field("API key", input, "This tab remembers it until you close the tab."),
    ],
    work: () => adoptKey(input.value.trim()),
  });
}
