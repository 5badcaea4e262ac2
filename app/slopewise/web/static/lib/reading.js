// The reading options in the pages' words. `formats` are the kinds of file that one applies to.

import { listed } from "./format.js";

export const TYPES = ["number", "category", "boolean", "datetime"];

const WORKBOOKS = ["xlsx", "xls", "xlsb", "ods"];
const GRIDS = ["csv", ...WORKBOOKS];
const YES_OR_NO = [
  [true, "Yes"],
  [false, "No"],
];

export const OPTIONS = [
  { key: "encoding", label: "Encoding", formats: ["csv"] },
  {
    key: "delimiter",
    label: "Delimiter",
    formats: ["csv"],
    choices: [
      [",", "Comma"],
      [";", "Semicolon"],
      ["\t", "Tab"],
      ["|", "Bar"],
      [" ", "Spaces"],
    ],
  },
  { key: "quoting", label: "Quotes enclose values", formats: ["csv"], choices: YES_OR_NO },
  { key: "sheet", label: "Sheet", formats: WORKBOOKS },
  { key: "header", label: "Header row", formats: GRIDS, choices: YES_OR_NO },
  { key: "skip_rows", label: "Lines skipped above", formats: GRIDS, isCount: true },
  { key: "skip_footer", label: "Rows skipped below", formats: GRIDS, isCount: true },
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
  { key: "time_zone", label: "Time zone", hint: "Such as Europe/Paris" },
  { key: "missing", label: "Also missing", isList: true, hint: "Such as -999; n/a" },
];

export function optionText({ choices, isList }, value) {
  if (isList) return listed(value ?? []);
  return choices?.find(([known]) => known === value)?.[1] ?? value;
}

/** Each of some reading options in words, such as "Delimiter: Tab" or "rooms as category". */
export function describeOptions({ types = {}, ...options }) {
  const said = (option) => {
    const text = optionText(option, options[option.key]) ?? "Detect";
    return `${option.label}: ${text === "" ? "nothing" : text}`;
  };
  return [
    ...OPTIONS.filter(({ key }) => key in options).map(said),
    ...Object.entries(types).map(([name, type]) => `${name} as ${type ?? "detected"}`),
  ];
}

/** Markers as people type them: `-999; n/a`, `-999, n/a`, or a list such as `["-999"]`. */
export function parseMarkers(text) {
  const isList = /^\s*\[\s*(["'“‘\d-].*)?\]\s*$/s.test(text);
  const quoted = /"((?:\\.|[^"\\])*)"|'([^']*)'|“([^”]*)”|‘([^’]*)’/.source;
  // Outside a list, a comma with no space after it may be a decimal mark.
  const bare = isList ? /([^\s,;][^,;]*)/ : /([^\s,;](?:[^,;]|,(?=\S))*)/;
  const body = isList ? text.trim().slice(1, -1) : text;
  return [...body.matchAll(new RegExp(`${quoted}|${bare.source}`, "g"))].map(
    ([, escaped, ...plain]) =>
      (escaped?.replace(/\\(.)/g, "$1") ?? plain.find((marker) => marker !== undefined)).trim(),
  );
}

export function writeMarkers(markers = []) {
  const plain = markers.join("; ");
  return parseMarkers(plain).join("\n") === markers.join("\n") ? plain : JSON.stringify(markers);
}
