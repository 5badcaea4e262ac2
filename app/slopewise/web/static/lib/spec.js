// A spec as flat settings, such as `penalty.strength`, and how it differs from the defaults.

import defaults from "../defaults.js";
import { count, listed, number } from "./format.js";
import { SETTINGS } from "./settings.js";
import { stepName } from "./steps.js";

const IDENTITY = ["dataset_id", "target", "like", "check_against", "origin", "inherited"];

const isGroup = (key) => defaults[key]?.constructor === Object;

export const flat = (spec) =>
  Object.fromEntries(
    Object.entries(spec).flatMap(([key, value]) =>
      isGroup(key)
        ? Object.entries(value ?? {}).map(([inner, each]) => [`${key}.${inner}`, each])
        : [[key, value]],
    ),
  );

export function nested(settings) {
  const spec = {};
  for (const [key, value] of Object.entries(settings)) {
    const [outer, inner] = key.split(".");
    spec[outer] = inner ? { ...spec[outer], [inner]: value } : value;
  }
  return spec;
}

// `candidate` belongs to a job, and is no part of the spec that its model keeps.
export const DEFAULTS = { ...flat(defaults), candidate: false };

export const isEqual = (a, b) => JSON.stringify(a ?? null) === JSON.stringify(b ?? null);

/** The settings that say something: those that are given, and are not the default. */
export const unusual = (settings) =>
  Object.fromEntries(
    Object.entries(settings).filter(
      ([key, value]) => (value ?? null) !== null && !isEqual(value, DEFAULTS[key]),
    ),
  );

const FEATURES = {
  refit: () => "structure kept",
  "features.search": () => "search",
  "features.fixed": (weights) => `${listed(Object.keys(weights))} fixed`,
  "features.dropped": (effects) => `${count(effects.length, "effect")} dropped`,
  "features.base_levels": (bases) =>
    `measured from ${listed(Object.entries(bases).map((pair) => pair.join("=")))}`,
  "features.columns": (names) => `only ${listed(names)}`,
  "features.exclude": (names) => `without ${listed(names)}`,
  "features.steps": (steps) =>
    steps.length > 2 ? count(steps.length, "step") : listed(steps.map(stepName)),
  "features.monotone": (directions) =>
    listed(Object.entries(directions).map((pair) => pair.join(" "))),
};

/** Every way in which a spec differs from the defaults, in words. An unknown one gives its key. */
export function differences(spec) {
  const describe = ([key, value]) => {
    // A refit's inputs, steps and penalty are the earlier model's, and nobody's choice now.
    if (spec.refit && /^(penalty\.|features\.(columns|steps))/.test(key)) return false;
    if (key in FEATURES) return FEATURES[key](value);
    const {
      label = key.replace(/[._]/g, " "),
      choices,
      says,
    } = SETTINGS.find((each) => each.key === key) ?? {};
    const text = choices?.find(([known]) => known === value)?.[1];
    if (says) return says(value, text ?? String(value), spec);
    if (value === true) return label.toLowerCase();
    return `${label.toLowerCase()} ${text?.toLowerCase() ?? written(value)}`;
  };
  const settings = Object.entries(unusual(flat(spec))).filter(([key]) => !IDENTITY.includes(key));
  return settings.map(describe).filter(Boolean);
}

const written = (value) =>
  ({ number, string: String })[typeof value]?.(value) ?? JSON.stringify(value);

export const settingsOf = ({ spec }) => differences(spec).join(", ") || "Default settings";

/** What trained a model. One that came without its spec still shows most of it. */
export function specOf(model) {
  const { name, target, task, inputs, steps, scaling, penalty, centroids } = model;
  if (model.spec) return { ...model.spec, name };
  const { positive_class, threshold, multiclass } = model;
  return {
    ...{ name, target, task, penalty, positive_class, threshold, multiclass },
    features: { columns: inputs.map((input) => input.name), steps, scaling },
    clusters: { k: centroids?.length },
  };
}

/** The settings of a course's first exercise. */
export const TEXTBOOK = {
  "solver.method": "gd",
  "solver.learning_rate": 0.01,
  "solver.max_iterations": 1500,
  "solver.tolerance": 0,
  "features.scaling": "none",
  "features.search": false,
  "penalty.strength": 0,
  "validation.method": "none",
};
