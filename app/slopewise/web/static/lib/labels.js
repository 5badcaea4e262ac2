// What the forms call each field and value that the service's messages may name.

import { OPTIONS } from "./reading.js";
import { SETTINGS, SOLVERS } from "./settings.js";

export const SEARCH = "Search for curves and interactions";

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
    target: "Column to predict",
    types: "Type",
    validation: "Validate by",
    clusters: "Clusters",
    "features.search": SEARCH,
    "features.columns": "Use exactly the ticked columns",
    "features.exclude": "Inputs",
    "features.steps": "Feature steps",
    "features.monotone": "Direction of effects",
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
  return message
    .replace(
      /set it to "f1", or to what mistakes cost, as in \{.*?\}/,
      "decide by “The best F1” or “The lowest cost”",
    )
    .replace(/, unless the option `types` calls the column a number/, "")
    .replace(/ with `force`/, " anyway")
    .replace(/(?<=`([\w.]+)` to (?:\S+, or use )?)"(\w+)"/g, (_, key, value) => named(key, value))
    .replace(/(?<=, or )"auto"/, "“Automatic”")
    .replace(/(?<=`missing` to )\["(.+)"\]/, (_, markers) => markers.replaceAll('", "', "; "))
    .replace(/(?<=the solver )'\w+'((, | or )'\w+')*/g, solvers)
    .replace(/list (it|them) in (?=`features.columns`)/, "tick $1 under Inputs and turn on ")
    .replace(/ GET \/v1\/\S+ lists [\w ]+\.$/, "");
}
