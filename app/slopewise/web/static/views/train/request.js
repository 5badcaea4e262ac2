// The one request that the Train button posts, the curl command shows and the form's summary words.

import { DEFAULTS, flat, isEqual, nested, unusual } from "../../lib/spec.js";
import { withoutDefaults } from "./steps.js";

// These describe a model of one target, and mean nothing for another.
const OF_A_TARGET = [
  ...["origin", "inherited"],
  ...["features.fixed", "features.base_levels", "features.dropped"],
];

/** `settings` are the form's, flat. `start` is what it was filled from. */
export function jobRequest(settings, dataset, start) {
  const isForSameTarget = settings.target === start.settings.target;
  const applies = ([key]) => isForSameTarget || !OF_A_TARGET.includes(key);
  const { refit, ...given } = unusual(Object.fromEntries(Object.entries(settings).filter(applies)));
  // Left to itself, the service would infer a method from the other fields.
  if (Object.keys(given).some((key) => key.startsWith("validation."))) {
    given["validation.method"] ??= DEFAULTS["validation.method"];
  }
  const { model } = start;
  const changes = changesFrom(model, given);
  const hasNewRows = Boolean(model?.spec) && dataset.id !== model.dataset_id;
  // With `like`, the service holds new rows against the model's, and keeps the record of its edits.
  if (!changes || !(refit || hasNewRows || model.edits.length > 0)) {
    const check = hasNewRows && { check_against: model.id };
    return { dataset_id: dataset.id, ...check, ...nested(given) };
  }
  const sent = refit ? changes : { ...given, ...changes };
  return { dataset_id: dataset.id, like: model.id, refit: Boolean(refit), ...nested(sent) };
}

/** What `like` must lay over a model's spec to give the settings, or null if it cannot give them. */
export function changesFrom(model, settings) {
  if (!model?.spec || (settings.target ?? null) !== model.target) return null;
  const { dataset_id, origin, refit, ...before } = unusual(flat(model.spec));
  if (before["features.steps"])
    before["features.steps"] = before["features.steps"].map(withoutDefaults);
  const keys = Object.keys({ ...before, ...settings }).filter(
    (key) => !["origin", "inherited", "refit"].includes(key),
  );
  const changes = keys
    .map((key) => [key, settings[key] ?? DEFAULTS[key] ?? null])
    .filter(([key, value]) => !isEqual(value, before[key] ?? DEFAULTS[key]));
  // A null counts as not given, so it could not take a setting back.
  return changes.some(([, value]) => value === null) ? null : Object.fromEntries(changes);
}
