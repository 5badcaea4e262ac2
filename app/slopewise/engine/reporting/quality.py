"""Whether the model learned anything that holds beyond its training rows."""

from math import log

import numpy as np
from scipy.special import chdtri

from slopewise.documents import Finding
from slopewise.engine.data.splits import Split
from slopewise.engine.data.table import Mask
from slopewise.engine.data.target import label_text
from slopewise.engine.families.calibration import miscalibration
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.metrics import LOSS_LABELS, Metrics, Tally
from slopewise.engine.fitting.problem import Problem
from slopewise.wording import figure, listed

# Twice the log-likelihood ratio over the baseline, on unseen rows. Noise beats this with a
# probability of at most e^−5, and in practice far less.
_REAL_EVIDENCE = 10
_FEWEST_ROWS = 10
# A class is as good as never predicted if under this share of its rows are.
_HARDLY_ANY = 0.1


def rare_class(problem: Problem) -> list[Finding]:
    target, counts = problem.target, problem.design.counts.sum(axis=0)
    rare = [
        label_text(label)
        for label, count in zip(target.classes, counts.tolist(), strict=False)
        if count < min(10, counts.max() / 5)
    ]
    if not rare:
        return []
    message = (
        f"{target.column.name!r} has under 10 training rows of {listed(rare)}, too few to learn "
        "or to measure. Add rows, or merge them into another class."
    )
    return [Finding(code="rare_class", message=message, columns=(target.column.name,))]


def _late_classes(problem: Problem, split: Split) -> Mask:
    """Marks each class most of whose scored rows came before any fit had seen one."""
    counts = problem.design.counts
    scored, blind = np.zeros((2, counts.shape[1]))
    for trial in split.outer_folds if split.method == "forward" and problem.target.classes else ():
        tested = counts[trial.test].sum(axis=0)
        scored += tested
        blind += tested * (counts[trial.train].sum(axis=0) == 0)
    late: Mask = (blind > scored / 2) & (blind >= _FEWEST_ROWS)
    return late


def unscored_class(problem: Problem, split: Split, unseen: Metrics | None) -> list[Finding]:
    """Reports a class that a split in time order left on one side, which it cannot help."""
    if unseen is None or unseen.order_by is None or unseen.confusion is None:
        return []
    is_common = problem.design.counts.sum(axis=0) >= _FEWEST_ROWS
    early = is_common & (np.sum(unseen.confusion, axis=1) == 0)
    causes = (
        "in no scored row, so the score says nothing of how well that is caught",
        "mostly in rows scored by a fit that had seen none, so the score understates the model",
    )
    target, findings = problem.target, []
    for classes, cause in zip((early, _late_classes(problem, split)), causes, strict=True):
        if labels := [label_text(target.classes[index]) for index in np.flatnonzero(classes)]:
            message = (
                f"Going forward by {unseen.order_by!r}, {target.column.name!r} is {listed(labels)} "
                f'{cause}. Evaluate it on newer rows, or set `validation.method` to "cv".'
            )
            findings.append(
                Finding(code="unscored_class", message=message, columns=(target.column.name,))
            )
    return findings


def no_better_than_baseline(
    problem: Problem, metrics: Metrics, baseline: Metrics, unseen: bool
) -> list[Finding]:
    """Tests the likelihood ratio over the constant fit. On training rows it is a χ² test."""
    rows, loss, constant = metrics.rows or 0, metrics.mean_loss, baseline.mean_loss
    if rows < _FEWEST_ROWS or loss is None or not constant:
        return []
    if problem.target.classes:
        evidence = 2 * rows * (constant - loss)
    else:
        evidence = rows * log(constant / max(loss, 1e-300 * constant))
    count = problem.family.outputs * max(int(problem.design.layout.free[1:].sum()), 1)
    # Class weights trade log loss away on purpose; ranking still shows what was learned.
    ranks = problem.class_weights is not None and _ranks_well(metrics)
    if ranks or evidence > (_REAL_EVIDENCE if unseen else chdtri(count, 0.005)):
        return []
    name = problem.target.column.name
    message = (
        f"The model predicts {name!r} no better than a constant does, beyond chance. Add columns "
        "that bear on it or more rows, or try `features.search` for curves and interactions."
    )
    return [Finding(code="no_better_than_baseline", message=message, columns=(name,))]


def overfitting(
    problem: Problem, train: Metrics, unseen: Metrics, baseline: Metrics
) -> list[Finding]:
    fitted, held, constant = train.mean_loss, unseen.mean_loss, baseline.mean_loss
    if fitted is None or held is None or constant is None:
        return []
    # Thousands of rare terms fit their own rows far better than others, even at the best penalty.
    is_tuned_apart = problem.design.layout.penalised_apart and not problem.spec.fixes_strength
    if is_tuned_apart and held < constant:
        return []
    weights_per_row = problem.design.layout.free.sum() / problem.design.rows
    # One small split can be unlucky.
    ratio = 2 if unseen.method == "cv" else 2 + 200 / (unseen.rows or 1)
    far_above = held > ratio * fitted and held - fitted > 0.1 * constant
    # Later rows are harder for any model, so there it takes more weights to blame them.
    many = 0.25 if unseen.order_by else 0.05
    if not far_above or weights_per_row < many or problem.design.rows < _FEWEST_ROWS:
        return []
    measure = next(name for name in LOSS_LABELS if getattr(unseen, name) is not None)
    message = (
        f"The {measure} is {figure(getattr(train, measure))} on the training rows but "
        f"{figure(getattr(unseen, measure))} on unseen ones, so the model has learned noise. Raise "
        "`penalty.strength`, use fewer terms or add rows."
    )
    return [Finding(code="overfitting", message=message, columns=(problem.target.column.name,))]


def _ranks_well(metrics: Metrics) -> bool:
    """Whether the area under the ROC curve is over three standard errors above chance."""
    if metrics.roc_auc is None or metrics.confusion is None:
        return False
    sizes = [sum(row) for row in metrics.confusion]
    rarest = (metrics.rows or 0) * min(size for size in sizes if size) / sum(sizes)
    return bool(metrics.roc_auc - 0.5 > 3 / (6 * rarest) ** 0.5)


def duplicate_rows(split: Split) -> list[Finding]:
    if split.copies is None:
        return []
    is_grouped = split.assigner.keys not in ((), split.copies.columns)
    result = "as far as the groups allow" if is_grouped else "so the score holds for new rows"
    message = (
        f"About {split.copies.share:.0%} of the rows repeat an earlier row, which is more than "
        f"chance explains. Copies were kept on one side of every split, {result}. If they are a "
        "mistake, remove them: each counts again in the fit."
    )
    return [Finding(code="duplicate_rows", message=message)]


def never_predicted(problem: Problem, metrics: Metrics) -> list[Finding]:
    if metrics.confusion is None:
        return []
    confusion, name = np.array(metrics.confusion, np.float64), problem.target.column.name
    actual = confusion.sum(axis=1)
    has_rows = actual / actual.sum() * (metrics.rows or 0) >= _FEWEST_ROWS
    # Of many classes, a common one that is seldom the likeliest is merely hard to tell apart.
    has_rows &= (len(actual) == 2) | (actual < actual.mean() / 3)
    missed = np.flatnonzero(has_rows & (confusion.diagonal() < _HARDLY_ANY * actual))
    if not len(missed):
        return []
    caught = confusion.diagonal()[missed].sum() / actual[missed].sum()
    remedy = 'To catch more, set `class_weight` to "balanced", or go by the probabilities.'
    if isinstance(problem.family, Binomial):
        remedy = (
            f"That is at a `threshold` of {problem.family.threshold:.3g}. To catch more, set it to "
            '"f1", or to what mistakes cost, as in {"false_positive": 1, "false_negative": 10}.'
        )
    labels = listed([label_text(problem.target.classes[index]) for index in missed])
    message = f"Of the rows where {name!r} is {labels}, {caught:.0%} are predicted so. {remedy}"
    return [Finding(code="never_predicted", message=message, columns=(name,))]


def miscalibrated(problem: Problem, trained: Tally, unseen: Tally | None) -> list[Finding]:
    """Reports biased predictions. A regression is judged on its own rows, to isolate the fit."""
    target = problem.target
    rows = unseen if unseen and target.classes else trained
    cause = miscalibration(problem.family, rows.kept(), tuple(map(label_text, target.classes)))
    if cause is None:
        return []
    remedy = "Do not rely on them as they stand. `features.search` may find what the model misses."
    if target.classes and problem.design.layout.texts:
        remedy = "New texts hold words that training never saw, which hides rare classes. Add rows."
    if problem.class_weights is not None:
        remedy = "`class_weight` does that. For true probabilities, remove it and set `threshold`."
    message = f"{cause} {remedy}"
    return [Finding(code="miscalibrated", message=message, columns=(target.column.name,))]
