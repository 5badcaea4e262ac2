// What is shown when there is nothing yet, while waiting, and when something fails.

import { fill, h } from "../lib/dom.js";

export const loading = (text = "Loading…") =>
  h("p.state.loading", { role: "status" }, h("span.spinner"), text);

export const empty = (text) => h("p.state", text);

export const problem = (error) => h("p.notice.bad", { role: "alert" }, prose(error.message));

/** A whole view that could not be shown. */
export function failure(error, retry) {
  const titles = { 401: "The key is needed", 404: "Not found" };
  return h(
    "div.state.whole",
    { role: "alert" },
    h("h1", titles[error.status] ?? "That did not work"),
    h("p", prose(error.message)),
    error.status === 404
      ? h("a.button", { href: "#/" }, "Go to the home page")
      : h("button", { onclick: retry }, "Try again"),
  );
}

/** A part of a view that loads by itself, so that it neither delays nor breaks the rest. */
export function deferred(load) {
  const slot = h("div.stack");
  const attempt = async () => {
    fill(slot, loading());
    try {
      fill(slot, await load());
    } catch (error) {
      const canRetry = !(error.status < 500);
      fill(slot, problem(error), canRetry && h("button", { onclick: attempt }, "Try again"));
    }
  };
  attempt();
  return slot;
}

/** Sets a message's `field names` as code. What it quotes from a table is left as it is. */
export function prose(text) {
  const pieces = text.split(/((?<!\w)'[^']*'|`[^`]+`)/);
  return pieces.map((piece, index) =>
    index % 2 && piece[0] === "`" ? h("code", piece.slice(1, -1)) : piece,
  );
}
