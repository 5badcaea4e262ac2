// What the forms call each field and value that the service's messages may name.

import { NAMES, REWORDINGS } from "../defaults.js";
import { OPTIONS } from "./reading.js";
import { SETTINGS, SOLVERS } from "./settings.js";

export const SEARCH = NAMES["features.search"];

export const REFIT = "Keep its structure";

export const LABELS = new Map([
  // A message may name a setting without its group, as `learning_rate`.
  ...SETTINGS.filter(({ key }) => /_(?!id$)/.test(key)).map(({ key, label }) => [
    key.split(".").at(-1),
    label,
  ]),
  ...[...SETTINGS, ...OPTIONS].map(({ key, label }) => [key, label]),
  ...Object.entries(SOLVERS),
  ...Object.entries({
    ...NAMES,
    target: "Column to predict",
    validation: "Validate by",
    clusters: "Clusters",
    allow_missing: "Score it anyway",
    "options.types": "Type",
    "features.fixed": "Fixed weights",
    "features.base_levels": "Base levels",
    refit: REFIT,
    weight: "Weight",
    relativity: "Relativity",
    from: "From",
    to: "To",
    by: "Slice by",
    period: "Period",
    auto: "Automatic",
    cv: "Cross-validation",
    forward: "Later rows",
    holdout: "Held-out rows",
  }),
]);

/** A message with the values that it advises named as the menus name them, and no advice on routes. */
export function withMenuValues(message) {
  const named = (key, value) => {
    const { choices = [["auto", "Automatic"]] } = SETTINGS.find((each) => each.key === key) ?? {};
    return `“${choices.find(([known]) => known === value)?.[1] ?? value}”`;
  };
  const solvers = (list) => list.replace(/'(\w+)'/g, (_, method) => named("solver.method", method));
  return REWORDINGS.reduce((text, [from, to]) => text.replace(new RegExp(from, "g"), to), message)
    .replace(/ with `force`/, " anyway")
    .replace(/(?<=`([\w.]+)` to (?:\S+, or use )?)"(\w+)"/g, (_, key, value) => named(key, value))
    .replace(/(?<=, or )"auto"/, "“Automatic”")
    .replace(/(?<=`missing` to )\["(.+)"\]/, (_, markers) => markers.replaceAll('", "', "; "))
    .replace(/(?<=the solver )'\w+'((, | or )'\w+')*/g, solvers)
    .replace(/ GET \/v1\/\S+ lists [\w ]+\.$/, "");
}
