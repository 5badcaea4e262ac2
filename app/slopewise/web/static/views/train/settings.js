// Which of the spec's settings the form offers, and when each applies.

const SOLVERS = {
  gd: "Gradient descent",
  momentum: "Momentum",
  sgd: "Stochastic descent",
  adam: "Adam",
  lbfgs: "L-BFGS",
  newton: "Newton",
};

export const pairs = (...values) => values.map((value) => [value, value]);
const whole = (min) => ({ min, step: 1 });
const fraction = { min: 0, max: 1 };

const supervised = ({ target }) => Boolean(target);
const clustering = ({ target }) => !target;
const classifying = ({ target, task }) =>
  Boolean(target) &&
  (task === "auto" ? target.type !== "number" || target.distinct === 2 : task === "classification");
const solverIs =
  (...methods) =>
  (form) =>
    supervised(form) && methods.includes(form["solver.method"]);
const validatedBy = (method) => (form) => supervised(form) && form["validation.method"] === method;

/**
 * A setting has a `key` in the spec and is a menu of `choices` (the first is the default), a
 * `number` or text. A blank leaves it to the service, and `usual` is the default that it shows.
 */
export const sections = ({ numbers, ordered, datasets }) => ({
  Solver: [
    {
      key: "solver.method",
      label: "Method",
      when: supervised,
      choices: [["auto", "Automatic"], ...Object.entries(SOLVERS)],
    },
    {
      key: "solver.learning_rate",
      label: "Learning rate",
      number: { min: 0 },
      when: solverIs("gd", "momentum", "sgd", "adam"),
    },
    {
      key: "solver.batch_size",
      label: "Batch size",
      number: whole(1),
      when: solverIs("sgd", "adam"),
    },
    { key: "solver.max_iterations", label: "Most iterations", number: whole(1) },
    {
      key: "solver.tolerance",
      label: "Tolerance",
      number: fraction,
      hint: "0 runs every iteration.",
      when: supervised,
    },
    { key: "clusters.k", label: "Clusters", number: whole(1), when: clustering },
    { key: "clusters.restarts", label: "Restarts", number: whole(1), usual: 10, when: clustering },
    {
      key: "clusters.method",
      label: "Strategy",
      choices: pairs("restarts", "genetic"),
      when: clustering,
    },
    {
      key: "features.scaling",
      label: "Scaling",
      choices: pairs("standard", "minmax", "maxabs", "mean", "none"),
    },
  ],
  Penalty: [
    {
      key: "penalty.strength",
      label: "Strength",
      number: { min: 0 },
      hint: "0 is no penalty.",
      when: supervised,
    },
    {
      key: "penalty.l1_ratio",
      label: "L1 ratio",
      number: fraction,
      usual: 0,
      hint: "0 is ridge and 1 is lasso.",
      when: supervised,
    },
  ],
  Validation: [
    {
      key: "validation.method",
      label: "Validate by",
      when: supervised,
      choices: [
        ["cv", "Cross-validation"],
        ["holdout", "Held-out rows"],
        ["dataset", "Another dataset"],
        ["none", "Nothing"],
      ],
    },
    {
      key: "validation.folds",
      label: "Folds",
      number: whole(2),
      usual: 5,
      when: validatedBy("cv"),
    },
    {
      key: "validation.fraction",
      label: "Share held out",
      number: fraction,
      usual: 0.2,
      when: validatedBy("holdout"),
    },
    {
      key: "validation.order_by",
      label: "Hold out the highest",
      choices: [[null, "At random"], ...ordered],
      when: validatedBy("holdout"),
    },
    {
      key: "validation.dataset_id",
      label: "Dataset",
      choices: [[null, "Choose…"], ...datasets],
      when: validatedBy("dataset"),
    },
  ],
  Classes: [
    { key: "positive_class", label: "Positive class", when: classifying },
    { key: "threshold", label: "Threshold", number: fraction, usual: 0.5, when: classifying },
    {
      key: "class_weight",
      label: "Class weights",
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
      when: classifying,
    },
  ],
  Model: [
    { key: "name", label: "Name", hint: "Reuse for a new version." },
    {
      key: "task",
      label: "Task",
      choices: [
        ["auto", "Automatic"],
        ["regression", "Regression"],
        ["classification", "Classification"],
      ],
      when: supervised,
    },
    { key: "weight_column", label: "Row weights", choices: [[null, "None"], ...numbers] },
    {
      key: "intercept",
      label: "Intercept",
      choices: [
        [true, "Yes"],
        [false, "No"],
      ],
      when: supervised,
    },
    {
      key: "executor",
      label: "Executor",
      choices: [["auto", "Automatic"], ...pairs("memory", "stream", "dask")],
    },
    {
      key: "features.search_width",
      label: "Most terms to search for",
      number: whole(1),
      usual: 20_000,
      when: supervised,
    },
    { key: "seed", label: "Seed", number: whole(0), usual: 0 },
  ],
});
