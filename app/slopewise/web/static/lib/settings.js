// The spec's settings in the pages' words: what each is called, what it takes, and when it applies.

import { NAMES } from "../defaults.js";
import { count, number } from "./format.js";

export const SOLVERS = {
  gd: "Gradient descent",
  momentum: "Momentum",
  sgd: "Stochastic descent",
  adam: "Adam",
  lbfgs: "L-BFGS",
  newton: "Newton",
};

export const FAMILIES = {
  gaussian: "Any number (Gaussian)",
  poisson: "Counts (Poisson)",
  gamma: "Positive amounts (gamma)",
  tweedie: "Amounts, often zero (Tweedie)",
  quantile: "A quantile",
};

const AUTOMATIC = ["auto", "Automatic"];
const whole = (min) => ({ min, step: 1 });
const fraction = { min: 0, max: 1 };

const supervised = ({ target }) => Boolean(target);
const clustering = ({ target }) => !target;
const looksLikeClasses = ({ type, distinct }) => type !== "number" || distinct === 2;
const classifying = ({ target, task }) =>
  Boolean(target) && (task === "auto" ? looksLikeClasses(target) : task === "classification");
// A number with two values may still be a count, which its family or its exposure then says.
const regressing = ({ target, task }) => target?.type === "number" && task !== "classification";
const searching = (form) => supervised(form) && form.search;
const isOrdered = (form) => form.hasDates || form["validation.order_by"] !== null;
const where =
  (key, ...values) =>
  (form) =>
    supervised(form) && values.includes(form[key]);

/**
 * A setting has a `key` in the spec. It is a menu of `choices`, a menu of the table's `columns` of
 * some types, a `number`, a `kind` of its own, or text. `says` words a value for a list of settings.
 * `when` tells whether it applies, and `unusedIf` gives the reason why a value would do nothing.
 */
export const SECTIONS = {
  Validation: [
    {
      key: "validation.method",
      label: "Validate by",
      when: supervised,
      choices: [
        AUTOMATIC,
        ["forward", "Later rows"],
        ["cv", "Cross-validation"],
        ["holdout", "Held-out rows"],
        ["dataset", "Another dataset"],
        ["none", "Nothing"],
      ],
      says: (method, label) =>
        method === "none" ? "no validation" : `validated by ${label.toLowerCase()}`,
    },
    {
      key: "validation.folds",
      label: "Folds",
      number: whole(2),
      when: where("validation.method", "auto", "cv"),
      unusedIf: (form) =>
        form["validation.method"] === "auto" &&
        isOrdered(form) &&
        "Not used: later rows validate this table. For folds, choose Cross-validation.",
      says: (folds, _, { validation }) =>
        `folds ${folds}${validation.method === "cv" ? "" : " if cross-validated"}`,
    },
    {
      key: "validation.fraction",
      label: "Share held out",
      number: fraction,
      when: where("validation.method", "holdout"),
    },
    {
      key: "validation.order_by",
      label: NAMES["validation.order_by"],
      columns: ["datetime", "number"],
      none: "Automatic",
      hint: "When each row happened.",
      when: where("validation.method", "auto", "forward", "holdout"),
    },
    {
      key: "validation.horizon",
      label: "Used this far ahead",
      number: { min: 0 },
      hint: "In days, or in the units of a number that gives the order.",
      when: (form) => where("validation.method", "auto", "forward")(form) && isOrdered(form),
      says: (horizon) => `horizon ${number(horizon)}`,
    },
    {
      key: "validation.group_by",
      label: NAMES["validation.group_by"],
      columns: ["category", "number", "datetime"],
      none: "Automatic",
      hint: "Such as a customer with many rows.",
      when: where("validation.method", "auto", "forward", "cv", "holdout"),
    },
    {
      key: "validation.infer_groups",
      label: "A repeating key that is left out",
      choices: [
        [true, "Keeps its rows together"],
        [false, "Is ignored"],
      ],
      says: (infers) => (infers ? "grouped by any key" : "not grouped by a key"),
      when: where("validation.method", "auto", "cv", "holdout"),
    },
    {
      key: "validation.dataset_id",
      label: "Dataset",
      kind: "dataset",
      when: where("validation.method", "dataset"),
    },
    {
      key: "learning_curve",
      label: "Learning curve",
      choices: [
        [false, "No"],
        [true, "Yes"],
      ],
      hint: "Would more rows help?",
      when: supervised,
      says: () => "learning curve",
    },
  ],
  Outcome: [
    {
      key: "task",
      label: "Task",
      choices: [AUTOMATIC, ["regression", "Regression"], ["classification", "Classification"]],
      when: supervised,
      says: (task) => task !== "clustering" && task,
    },
    {
      key: "family",
      label: "Family",
      choices: [AUTOMATIC, ...Object.entries(FAMILIES)],
      when: regressing,
      says: (family) => `${family} family`,
    },
    {
      key: "link",
      label: "Effects",
      choices: [AUTOMATIC, ["identity", "Always add up"]],
      hint: "They multiply where that fits better.",
      when: (form) => regressing(form) && form.family === "auto",
      says: () => "effects that add up",
    },
    {
      key: "power",
      label: NAMES.power,
      number: { min: 1, max: 2 },
      hint: "Between Poisson's 1 and gamma's 2.",
      when: (form) => regressing(form) && form.family === "tweedie",
    },
    {
      key: "quantile",
      label: NAMES.quantile,
      number: fraction,
      hint: "0.5 is the median.",
      when: (form) => regressing(form) && form.family === "quantile",
    },
    {
      key: "exposure_column",
      label: "Exposure",
      columns: ["number"],
      hint: "Such as the years insured.",
      when: regressing,
    },
    { key: "positive_class", label: "Positive class", when: classifying },
    {
      key: "threshold",
      label: NAMES.threshold,
      kind: "threshold",
      when: classifying,
      says: (rule) =>
        typeof rule === "object"
          ? `threshold by costs of ${number(rule.false_positive)} and ${number(rule.false_negative)}`
          : `threshold ${rule === "f1" ? "by F1" : number(rule)}`,
    },
    {
      key: "class_weight",
      label: NAMES.class_weight,
      choices: [
        [null, "Equal rows"],
        ["balanced", "Balanced"],
      ],
      when: classifying,
    },
    {
      key: "multiclass",
      label: "Three or more",
      choices: [
        ["softmax", "Softmax"],
        ["one_vs_rest", "One against the rest"],
      ],
      when: (form) => classifying(form) && form.target.distinct > 2,
      says: (_, label) => label.toLowerCase(),
    },
    { key: "weight_column", label: "Row weights", columns: ["number"] },
    {
      key: "weight_kind",
      label: "Weights are",
      choices: [
        ["relative", "Relative"],
        ["frequency", "Counts of rows"],
      ],
      when: (form) => supervised(form) && form.weight_column !== null,
    },
  ],
  Search: [
    {
      key: "features.search_effects",
      label: "Most effects",
      number: { ...whole(1), max: 100 },
      hint: "An effect is one chart.",
      when: searching,
      says: (most) => `at most ${count(most, "effect")}`,
    },
    {
      key: "features.search_tolerance",
      label: "Loss to give up",
      number: fraction,
      hint: "For a shorter model: 0.01 is 1%, and 0 is the most accurate.",
      when: searching,
      says: (share) => (share ? `within ${number(share * 100)}% of the best` : "most accurate"),
    },
    {
      key: "features.search_bands",
      label: "Numbers enter as",
      choices: [
        [false, "Curves"],
        [true, "Bands"],
      ],
      hint: "Bands suit a scorecard or a tariff.",
      when: searching,
      says: () => "bands",
    },
    {
      key: "features.search_order",
      label: "Columns in a term",
      choices: [
        [null, "Automatic"],
        [1, "One: curves"],
        [2, "Two: curves and pairs"],
        [3, "Up to three"],
      ],
      when: searching,
      says: (order) =>
        ({ 1: "no interactions", 2: "curves and pairs" })[order] ?? `${order} columns in a term`,
    },
    {
      key: "features.search_width",
      label: "Most terms to search for",
      number: whole(1),
      when: searching,
    },
  ],
  Solver: [
    {
      key: "solver.method",
      label: "Method",
      when: supervised,
      choices: [AUTOMATIC, ...Object.entries(SOLVERS)],
      says: (_, label) => label,
    },
    {
      key: "solver.learning_rate",
      label: NAMES["solver.learning_rate"],
      number: { min: 0 },
      when: where("solver.method", "gd", "momentum", "sgd", "adam"),
      says: (rate) => `rate ${number(rate)}`,
    },
    {
      key: "solver.batch_size",
      label: "Batch size",
      number: whole(1),
      when: where("solver.method", "sgd", "adam"),
    },
    {
      key: "solver.max_iterations",
      label: NAMES["solver.max_iterations"],
      number: whole(1),
      says: (most) => `${number(most)} iterations`,
    },
    {
      key: "solver.tolerance",
      label: "Tolerance",
      number: fraction,
      hint: "0 runs every iteration.",
      when: supervised,
    },
    {
      key: "clusters.k",
      label: "Clusters",
      number: whole(1),
      when: clustering,
      says: (k) => `${k} clusters`,
    },
    { key: "clusters.restarts", label: "Restarts", number: whole(1), when: clustering },
    {
      key: "clusters.method",
      label: "Strategy",
      choices: [
        ["restarts", "Restarts"],
        ["genetic", "Genetic"],
      ],
      when: clustering,
    },
    {
      key: "features.scaling",
      label: "Scaling",
      says: (kind, label) => (kind === "none" ? "no scaling" : `scaled by ${label.toLowerCase()}`),
      choices: [
        ["standard", "Standard"],
        ["minmax", "Min to max"],
        ["maxabs", "Largest size"],
        ["mean", "Mean and range"],
        ["none", "None"],
      ],
    },
  ],
  Penalty: [
    {
      key: "penalty.strength",
      label: NAMES["penalty.strength"],
      number: { min: 0 },
      hint: "0 is no penalty.",
      when: supervised,
      says: (strength) => (strength ? `penalty ${number(strength)}` : "no penalty"),
    },
    {
      key: "penalty.l1_ratio",
      label: "L1 ratio",
      number: fraction,
      hint: "0 is ridge and 1 is lasso.",
      when: supervised,
      says: (ratio) => `L1 ratio ${number(ratio)}`,
    },
    {
      key: "penalty.rare_prior",
      label: "Shrink rare levels",
      number: { min: 0 },
      hint: "As this many average rows would.",
      when: supervised,
      says: (rows) => `rare levels shrunk by ${number(rows)}`,
    },
  ],
  Model: [
    { key: "name", label: "Name", hint: "Reuse for a new version.", says: () => false },
    {
      key: "description",
      label: "Description",
      hint: "Kept with the model, and shown in its report.",
      none: "",
      isWide: true,
      says: () => false,
    },
    {
      key: "candidate",
      label: "Serve it",
      choices: [
        [false, "At once"],
        [true, "Once promoted"],
      ],
      hint: "To callers of the plain name.",
      says: () => "candidate",
    },
    {
      key: "intercept",
      label: "Intercept",
      choices: [
        [true, "Yes"],
        [false, "No"],
      ],
      when: supervised,
      says: () => "no intercept",
    },
    {
      key: "executor",
      label: "Executor",
      choices: [AUTOMATIC, ["memory", "Memory"], ["stream", "Stream"], ["dask", "Dask"]],
    },
    {
      key: "features.words",
      label: "Free text",
      choices: [
        [true, "Learn its words"],
        [false, "Leave it out"],
      ],
      when: supervised,
      says: () => "no words",
    },
    { key: "seed", label: "Seed", number: whole(0) },
  ],
};

export const SETTINGS = Object.values(SECTIONS).flat();
