// Where the training form's first settings come from.

import { get, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { modelTitle } from "../../lib/models.js";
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
 */
export async function startingPoint(query) {
  if (!hasOrigin(query)) return { settings: unusual({ target: query.get("target") }) };
  const { spec, origin, steps, trainedOn } = await (query.has("model")
    ? ofModel(query.get("model"))
    : ofJob(query.get("job")));
  const settings = {
    ...flat(spec),
    ...(query.has("recipe") && { "features.steps": steps, "features.search": false }),
    ...JSON.parse(query.get("change")),
  };
  // The service takes a rate with no method to mean gradient descent.
  const { dataset_id, like, ...given } = unusual(settings);
  const implied = "solver.learning_rate" in given && { "solver.method": "gd" };
  return {
    settings: { ...implied, ...given, "features.search": Boolean(given["features.search"]) },
    origin,
    trainedOn,
  };
}

async function ofModel(id) {
  const model = await get(path`v1/models/${id}`);
  const origin = h("a", { href: path`#/models/${model.id}` }, modelTitle(model));
  return { spec: specOf(model), origin, steps: model.steps, trainedOn: model.dataset_id };
}

async function ofJob(id) {
  const { spec, name } = await get(path`v1/jobs/${id}`);
  return { spec, origin: h("a", { href: path`#/jobs/${id}` }, `a job for ${name}`) };
}
