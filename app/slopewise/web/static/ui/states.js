// What is shown when there is nothing yet, while waiting, and when something fails.

import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { otherKeyButton } from "../lib/key.js";
import { LABELS, withMenuValues } from "../lib/labels.js";

const METRICS = { rmse: "RMSE", r2: "R²", log_loss: "log loss" };

export const loading = (text = "Loading…") =>
  h("p.state.loading", { role: "status" }, h("span.spinner"), text);

export const empty = (text) => h("p.state", text);

/** A key that may only read is no fault, so what it cannot show gets a calm note. */
export const problem = (error) =>
  error.code === "read_only_key"
    ? h("p.notice.calm", { role: "status" }, error.message, " ", otherKeyButton())
    : h("p.notice.bad", { role: "alert" }, prose(error.message));

/** A whole view that could not be shown. */
export function failure(error, retry) {
  const titles = { 401: "The key is needed", 404: "Not found" };
  return h(
    "div.state.whole",
    { role: "alert" },
    h("h1", titles[error.status] ?? "That did not work"),
    // The service's own advice on a missing key is for programs.
    h("p", error.status === 401 ? "Try again to enter it." : prose(error.message)),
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

/**
 * A message from the service, in the pages' words: a `field` gets the label that it has in the
 * forms. What it quotes from a table is left as it is.
 */
export function prose(text) {
  const pieces = withMenuValues(text).split(/((?<!\w)'[^']*'|`[^`]+`)/);
  const term = (name) => (LABELS.has(name) ? h("em.term", LABELS.get(name)) : h("code", name));
  return pieces.map((piece, index) =>
    index % 2 ? (piece[0] === "`" ? term(piece.slice(1, -1)) : piece) : withPlainNumbers(piece),
  );
}

const withPlainNumbers = (text) =>
  text
    .replace(/\b\d(\.\d+)?e\+\d+\b/g, (figure) => number(Number(figure)))
    .replace(/\b(rmse|r2|log_loss)(?= -?\d)/g, (key) => METRICS[key]);
