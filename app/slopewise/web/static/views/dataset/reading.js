// How a file was read, and the options that change it.

import { path, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { go } from "../../lib/router.js";
import { actionForm, submitButton } from "../../ui/actions.js";
import { choice, field, numberIn, numberInput } from "../../ui/fields.js";
import { card, fold } from "../../ui/panels.js";

const DELIMITERS = [
  [",", "Comma"],
  [";", "Semicolon"],
  ["\t", "Tab"],
  ["|", "Bar"],
  [" ", "Spaces"],
];

const OPTIONS = [
  { key: "encoding", label: "Encoding", formats: ["csv"] },
  { key: "delimiter", label: "Delimiter", formats: ["csv"], choices: DELIMITERS },
  { key: "sheet", label: "Sheet", formats: ["xlsx"] },
  {
    key: "header",
    label: "Header row",
    formats: ["csv", "xlsx"],
    choices: [
      [true, "Yes"],
      [false, "No"],
    ],
  },
  { key: "skip_rows", label: "Lines skipped above", formats: ["csv", "xlsx"], isCount: true },
  { key: "skip_footer", label: "Rows skipped below", formats: ["csv", "xlsx"], isCount: true },
  {
    key: "decimal",
    label: "Decimal mark",
    choices: [
      [".", "Point"],
      [",", "Comma"],
    ],
  },
  {
    key: "day_first",
    label: "Dates",
    choices: [
      [true, "Day first"],
      [false, "Month first"],
    ],
  },
  { key: "latest_year", label: "Two-digit years end at", isCount: true },
  { key: "missing", label: "Also missing", isList: true, hint: ", such as -999; n/a" },
];

export function readingCard(dataset) {
  const { read_as } = dataset;
  const { element, read } = readingFields(read_as);
  const fact = ({ key, label, choices, isList }) => {
    const value = isList ? read_as[key]?.join("; ") : read_as[key];
    const text = choices?.find(([known]) => known === value)?.[1] ?? value;
    return Boolean(text) && h("div", h("dt", label), h("dd", text));
  };
  const format = [read_as.format.toUpperCase(), read_as.compression].filter(Boolean).join(", ");
  return card(
    { title: "How it was read" },
    h("dl.pairs", h("div", h("dt", "Format"), h("dd", format)), OPTIONS.map(fact)),
    fold(
      "Read it another way",
      actionForm(() => readAgain(dataset, read()), element, submitButton("Read again")),
    ),
  );
}

/** Datasets never change, so this makes a new one from the same bytes and opens it. */
export async function readAgain(dataset, changes) {
  const { id } = await post("v1/datasets", { from: dataset.id, options: changes });
  go(path`#/datasets/${id}`);
}

/** Fields that start at `readAs`. `read()` gives the options that the user has changed. */
export function readingFields(readAs) {
  const applies = ({ formats }) => !formats || !readAs.format || formats.includes(readAs.format);
  const controls = OPTIONS.filter(applies).map((option) => {
    const { element, read } = control(option, readAs[option.key] ?? undefined);
    return { ...option, element, read, before: JSON.stringify(read()) };
  });
  const changed = () => controls.filter(({ read, before }) => JSON.stringify(read()) !== before);
  return {
    element: h(
      "div.fields",
      controls.map(({ key, label, element, hint }) =>
        field(label, element, [h("code", key), hint]),
      ),
    ),
    read: () => Object.fromEntries(changed().map(({ key, read }) => [key, read() ?? null])),
  };
}

function control({ choices, isCount, isList }, value) {
  if (choices) return choice([[undefined, "Detect"], ...choices], value);
  if (isCount) {
    const element = numberInput(value, { min: 0, step: 1, placeholder: "Detect" });
    return { element, read: () => numberIn(element) };
  }
  const element = h("input", {
    value: isList ? value?.join("; ") : value,
    placeholder: !isList && "Detect",
  });
  const markers = () =>
    element.value
      .split(";")
      .map((marker) => marker.trim())
      .filter(Boolean);
  return { element, read: isList ? markers : () => element.value.trim() || undefined };
}
