"""Scores a model that keeps another's steps, and measures what its edits cost.

Steps that rows chose know those rows, so validation on them would flatter the model. It is scored
on the rows that are new instead. If too few are, it takes the earlier version's score, which did
allow for the choosing, moved by the difference that the edits make.
"""

import re
from dataclasses import dataclass, fields, replace
from math import sqrt

import numpy as np

from slopewise.engine.data.rows import Batch
from slopewise.engine.data.splits import HELD_OUT, UNUSED, Folds, Split
from slopewise.engine.data.table import Frame, Mask
from slopewise.engine.editing.edit_record import describe_edits
from slopewise.engine.families.metrics import LOSS_LABELS, Metrics
from slopewise.engine.families.spread import LearnedSpread
from slopewise.engine.fitting.fit import SolverFit
from slopewise.engine.fitting.recipe import Recipe, Recipes
from slopewise.engine.fitting.validation import OutOfSample, score_outer_folds, score_unseen
from slopewise.engine.model import Model, Origin, Scorecard
from slopewise.engine.monitor import Report
from slopewise.engine.spec import Features

# With fewer new rows, or a smaller share of them, their score would be too noisy to report.
_FEWEST_ROWS, _LEAST_SHARE = 100, 0.1
_SHARES = ("accuracy", "precision", "recall", "f1", "roc_auc")


@dataclass(frozen=True)
class Earlier:
    """The version whose steps a job keeps."""

    ref: str
    model: Model
    features: Features
    """Those of its spec, with all of its model's steps."""
    seen: Mask | None
    """Flags the job's rows that helped to choose those steps. None if that is not known."""


@dataclass(frozen=True)
class Validated:
    unseen: OutOfSample | None
    note: str = ""
    """How the score was kept honest, if it had to be."""
    is_flattered: bool = False


@dataclass(frozen=True)
class _WithoutSeen(Split):
    """Holds out only the rows that are new. The training rows stay as they were."""

    seen: Mask | None = None

    def of(self, frame: Frame, start: int) -> Folds:
        assert self.seen is not None
        folds = super().of(frame, start)
        is_spoilt = (folds == HELD_OUT) & self.seen[start : start + frame.rows]
        return np.where(is_spoilt, np.int8(UNUSED), folds)


def validate_refit(
    recipes: Recipes, fitted: SolverFit, earlier: Earlier, report: Report
) -> Validated:
    """Scores a fit on rows that neither it nor the choice of its steps has seen, if it can."""
    final, is_all_new = recipes.final, earlier.seen is not None and not earlier.seen.any()
    if is_all_new or final.job.validation_table is not None:
        return Validated(score_unseen(recipes, fitted, report))
    outer = [final] if final.split.holds_out else list(recipes.outer)
    if earlier.seen is not None and not earlier.seen.all():
        new = [_on_new_rows(recipe, earlier.seen) for recipe in outer]
        counts, scored = list(map(_held_rows, new)), sum(map(_held_rows, outer))
        if sum(counts) >= min(max(_FEWEST_ROWS, _LEAST_SHARE * scored), scored) > 0:
            usable = [recipe for recipe, count in zip(new, counts, strict=True) if count]
            note = " Rows that helped to choose its steps are left out." * (sum(counts) < scored)
            return Validated(
                score_outer_folds(Recipes(final, tuple(usable)), fitted, final.split, report), note
            )
    return Validated(score_unseen(recipes, fitted, report), is_flattered=True)


def _on_new_rows(recipe: Recipe, seen: Mask) -> Recipe:
    parts = {field.name: getattr(recipe.split, field.name) for field in fields(Split)}
    return replace(recipe, split=_WithoutSeen(**parts, seen=seen))


def _held_rows(recipe: Recipe) -> int:
    return recipe.rows.others().reduce([], _count)


def _count(batch: Batch) -> int:
    return batch.rows


def with_origin(
    model: Model,
    features: Features,
    earlier: Earlier,
    validated: Validated,
    unedited: Metrics | None,
) -> Model:
    """Records the edits and their cost, and keeps the score honest.

    `unedited` is the score of the earlier version's features, refitted and judged on these rows.
    """
    model = model.with_clocks({column.name: column.clock for column in earlier.model.inputs})
    own, edits = model.metrics.validation, describe_edits(earlier.features, features, model)
    summary, cost = f"It keeps the steps of {earlier.ref}, with the weights fitted again.", None
    if edits and own and unedited and (name := _loss_name(own, unedited)):
        cost = getattr(own, name) / getattr(unedited, name) - 1
        change = f"{'raised' if cost > 0 else 'lowered'} the {LOSS_LABELS[name]} on unseen rows by"
        change = f"{change} {abs(cost):.2%}" if abs(cost) >= 5e-5 else "cost nothing on unseen rows"
        summary += f" The edit{'s' * (len(edits) > 1)} {change}."
    edits = [edit.model_copy(update={"cost": cost}) for edit in edits]
    if own and validated.is_flattered:
        model = _with_earlier_score(model, earlier, own, unedited or own)
    elif own and validated.note:
        noted = own.model_copy(update={"summary": f"{own.summary}{validated.note}"})
        model = model.model_copy(
            update={"metrics": model.metrics.model_copy(update={"validation": noted})}
        )
    origin = Origin(model=earlier.ref, cost=cost, summary=summary)
    return model.model_copy(update={"origin": origin, "edits": (*earlier.model.edits, *edits)})


def _loss_name(*scores: Metrics) -> str | None:
    return next((name for name in LOSS_LABELS if all(getattr(each, name) for each in scores)), None)


def _with_earlier_score(model: Model, earlier: Earlier, own: Metrics, unedited: Metrics) -> Model:
    theirs = earlier.model.metrics
    is_alike = (model.target, model.response.name) == (
        earlier.model.target,
        earlier.model.response.name,
    )
    name = _loss_name(own, theirs.validation) if theirs.validation and is_alike else None
    if theirs.validation is None or name is None:
        # Nothing honest is left to report.
        return model.model_copy(update={"metrics": Scorecard(train=model.metrics.train)})
    honest = _moved(theirs.validation, unedited, own)
    growth = getattr(honest, name) / getattr(own, name)
    if earlier.seen is None and growth <= 1:
        return model
    why = "These rows helped" if earlier.seen is not None else "These rows may have helped"
    summary = (
        f"{why} to choose its steps and would flatter it, so this is the score of {earlier.ref}"
        f"{'' if unedited is own else ', moved by the difference that the edits make'}."
    )
    if measured := re.search("(?i)scored on .*", theirs.validation.summary or ""):
        summary += f" That one was s{measured[0][1:]}"
    honest = honest.model_copy(update={"summary": summary})
    changes: dict[str, object] = {
        "metrics": Scorecard(train=model.metrics.train, validation=honest, baseline=theirs.baseline)
    }
    if isinstance(spread := model.spread, LearnedSpread) and growth > 1:
        # Its limits came from the same flattered errors. A deviance goes with their square.
        wider = sqrt(growth) if name == "deviance" else growth
        changes["spread"] = spread.model_copy(update={"unit": spread.unit * wider})
    return model.model_copy(update=changes)


def _moved(scores: Metrics, before: Metrics, after: Metrics) -> Metrics:
    """Moves losses by the ratio of `after` to `before`, and other figures by their difference."""
    changes: dict[str, object] = {} if before.confusion == after.confusion else {"confusion": None}
    for name in (*LOSS_LABELS, "mae", "r2", "d2", *_SHARES):
        score, old, new = (getattr(each, name) for each in (scores, before, after))
        if None in (score, old, new):
            changes[name] = None
        elif name in (*LOSS_LABELS, "mae"):
            changes[name] = score * (new / old) if old else new
        else:
            moved = min(score + (new - old), 1)
            changes[name] = max(moved, 0) if name in _SHARES else moved
    return scores.model_copy(update=changes)
