// The API key: asked for when the service wants one, and kept until the tab closes.

import { ask } from "../ui/dialog.js";
import { field } from "../ui/fields.js";
import { h } from "./dom.js";

const ITEM = "slopewise-key";
let asking = null;

export const storedKey = () => sessionStorage.getItem(ITEM);

/** Resolves to whether a key was given. Requests that are refused together share one dialog. */
export function askForKey() {
  asking ??= promptForKey().finally(() => (asking = null));
  return asking;
}

async function promptForKey() {
  const wasRefused = storedKey() !== null;
  // A header cannot carry other characters.
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+" });
  const given = await ask({
    title: "This service needs its key",
    action: "Continue",
    body: [
      h("p.muted", "It is the value of ", h("code", "SLOPEWISE_API_KEY"), " on the server."),
      field("API key", input, "This tab remembers it until you close the tab."),
      wasRefused && h("p.notice.bad", { role: "alert" }, "That key was not accepted."),
    ],
  });
  if (given) sessionStorage.setItem(ITEM, input.value.trim());
  return given;
}
