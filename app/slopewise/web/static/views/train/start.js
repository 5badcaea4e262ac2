// Where the training form's first settings come from.

import { get, nullIfGone, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { draftOf } from "../../lib/drafts.js";
import { isAliased, modelAddress, modelTitle } from "../../lib/models.js";
import { flat, specOf, unusual } from "../../lib/spec.js";

export const hasOrigin = (query) => query.has("job") || query.has("model");

/** The address of the form with a model's settings. `extra` may hold `recipe` or a `change`. */
export function retrainAddress({ id, dataset_id }, extra = {}) {
  const query = new URLSearchParams({ model: id, ...extra });
  return (dataset_id ? path`#/datasets/${dataset_id}` : "#/retrain") + `?${query}`;
}

/**
 * The flat `settings` of the query's `job` or `model`, with a link to that `origin`; or else just its
 * `target`. `recipe` takes the model's steps in place of a search, and `change` is laid on top.
 * Once the origin has been deleted, the settings are those that this tab last saw.
 */
export async function startingPoint(query) {
  if (!hasOrigin(query)) return { settings: unusual({ target: query.get("target") }) };
  const seen = draftOf(
    `start ${["model", "job", "recipe", "change"].map((key) => query.get(key))}`,
  );
  const found = await (
    query.has("model") ? ofModel(query.get("model")) : ofJob(query.get("job"))
  ).catch(nullIfGone);
  if (!found) return { settings: {}, ...seen.get("start"), isOriginGone: true };
  const { spec, steps, ...rest } = found;
  const settings = {
    ...flat(spec),
    ...(query.has("recipe") && { "features.steps": steps, "features.search": false }),
    // Steps and settings that are to be changed are no longer the model's own.
    ...((query.has("recipe") || query.has("change")) && { refit: false }),
    ...JSON.parse(query.get("change")),
    candidate: spec.candidate || (await isAliased(spec)),
  };
  // The service takes a rate with no method to mean gradient descent.
  const { dataset_id, like, ...given } = unusual(settings);
  const implied = "solver.learning_rate" in given && { "solver.method": "gd" };
  const start = {
    settings: { ...implied, ...given, "features.search": Boolean(given["features.search"]) },
    trainedOn: dataset_id,
  };
  seen.set("start", start);
  return { ...start, ...rest };
}

async function ofModel(id) {
  const model = await get(path`v1/models/${id}`);
  const origin = h("a", { href: modelAddress(model) }, modelTitle(model));
  const spec = { ...specOf(model), dataset_id: model.dataset_id };
  return { spec, origin, steps: model.steps, model };
}

async function ofJob(id) {
  const { spec, name, model_id } = await get(path`v1/jobs/${id}`);
  const origin = h("a", { href: path`#/jobs/${id}` }, `a job for ${name}`);
  const model = model_id && (await get(path`v1/models/${model_id}`).catch(nullIfGone));
  return { spec, origin, model };
}
