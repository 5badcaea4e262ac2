// How a file was read, and the options that change it.

import { h } from "../../lib/dom.js";
import { OPTIONS, optionText } from "../../lib/reading.js";
import { actionForm, submitButton } from "../../ui/actions.js";
import { card, fold } from "../../ui/panels.js";
import { readingFields } from "../../ui/reading.js";

export function readingCard({ read_as }, changes) {
  const { element, read } = readingFields(read_as, changes.current());
  element.addEventListener("input", () => changes.setOptions(read()));
  const fact = (option) => {
    const text = optionText(option, read_as[option.key]);
    const isUsual = option.key === "quoting" && read_as.quoting;
    return Boolean(text) && !isUsual && h("div", h("dt", option.label), h("dd", text));
  };
  const format = [read_as.format.toUpperCase(), read_as.compression].filter(Boolean).join(", ");
  const form = fold(
    "Read it another way",
    actionForm(changes.open, element, submitButton("Read again")),
  );
  form.open = Object.keys(read()).length > 0;
  return card(
    { title: "How it was read" },
    h("dl.pairs", h("div", h("dt", "Format"), h("dd", format)), OPTIONS.map(fact)),
    form,
  );
}
