// The pieces that views are laid out from.

import { datasetAddress, datasetLine, datasetTitle } from "../lib/datasets.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { actionButton } from "./actions.js";
import { prose } from "./states.js";
import { breakable } from "./table.js";

export function pageHeader({ kind, title, badges, facts = [], actions }) {
  return h(
    "header.page",
    h("div", kind && h("p.eyebrow", kind), h("div.row", h("h1", title), badges)),
    h(
      "ul.facts",
      facts.filter(Boolean).map((fact) => h("li", fact)),
    ),
    actions && h("div.row", actions),
  );
}

/** `note` is a sentence, or a list of those that apply. */
export function card({ title, note, actions }, ...body) {
  const sentences = [note]
    .flat()
    .filter(Boolean)
    .flatMap((sentence) => [sentence, " "]);
  return h(
    "section.card",
    { "aria-label": title },
    h(
      "header",
      h("div", h("h2", breakable(title)), sentences.length > 0 && h("p.muted", sentences)),
      actions && h("div.row", actions),
    ),
    body,
  );
}

export const datasetLink = (dataset) =>
  dataset
    ? h("a", { href: datasetAddress(dataset), title: datasetLine(dataset) }, datasetTitle(dataset))
    : "Its table was deleted";

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);

export const statusBadge = (status) => badge(words(status), status);

export const fold = (summary, ...body) => h("details", h("summary", summary), h("div.stack", body));

/**
 * Many findings of one kind fold away under the first, so that they cannot bury the others.
 * `remedies(finding)` gives the buttons that act on one.
 */
export function findings(list, remedies = () => []) {
  const paragraph = (finding) => {
    const buttons = remedies(finding);
    return h("p", prose(finding.message), buttons.length > 0 && h("span.row.remedies", buttons));
  };
  const kind = ([code, alike]) => {
    const [first, ...others] = alike.map(paragraph);
    first.prepend(h("strong", words(code)), " ");
    return h(
      "li",
      first,
      others.length > 1 ? fold(`${others.length} more like this`, others) : others,
    );
  };
  const kinds = [...Map.groupBy(list, ({ code }) => code)];
  return list.length > 0 && h("ul.findings", { "aria-label": "Findings" }, kinds.map(kind));
}

/** Large figures, each `[label, value, note]`. */
export function figures(list) {
  const figure = ([label, value, note]) =>
    h("div", h("dt", label), h("dd", value), note && h("dd.note", note));
  return h("dl.figures", list.filter(Boolean).map(figure));
}

export function codeBlock(text) {
  const code = h("pre", { tabindex: 0 }, text);
  const copy = actionButton("Copy", async () => {
    getSelection().selectAllChildren(code);
    // The clipboard is offered only on https and localhost; elsewhere the text stays selected.
    await navigator.clipboard?.writeText(text);
    copy.textContent = navigator.clipboard ? "Copied" : "Selected";
  });
  return h("div.code", code, copy);
}
