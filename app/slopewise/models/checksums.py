"""Tells whether an export was edited, and removes from one that was whatever no longer holds."""

import hashlib
import json

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.families.metrics import Metrics
from slopewise.engine.model import Model, Scorecard
from slopewise.engine.terms.groups import Group
from slopewise.engine.terms.text_group import TextGroup

# What decides a model's answers, and the figures that vouch for them.
_COVERED = {
    *("task", "classes", "positive_class", "threshold", "multiclass", "family", "power"),
    *("quantile", "floor", "exposure_column", "base", "groups", "metrics", "inference"),
}
_EDITED = Finding(
    code="edited_export",
    message="This model's file was changed after it was exported, so the scores, standard errors "
    "and intervals of its training no longer describe it, and were removed. Evaluate it on rows "
    "with known outcomes, or make the change as an edit, which is recorded and scored.",
)


def checksum(model: Model) -> str:
    """Catches edits, though not forgery, since anyone can work it out.

    It is of the parsed model, so a file may be indented or reordered. Fields at their defaults are
    left out, so it stays the same when a later release adds one.
    """
    covered = model.model_dump(mode="json", include=_COVERED, exclude_defaults=True)
    # Some writers of JSON drop a zero's sign, or write 1.0 as 1.
    plain = json.loads(json.dumps(covered), parse_float=_number, parse_int=_number)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def _number(text: str) -> float:
    return float(text) + 0.0


def is_edited(model: Model, expected: str | None) -> bool:
    """An export from before checksums shows an edit only where its tables no longer add up."""
    if expected is not None:
        return checksum(model) != expected
    return any(not _adds_up(group) for group in model.fitted_groups if model.target is not None)


def _adds_up(group: Group) -> bool:
    """Training stores each group's average weight as its fallback."""
    if isinstance(group, TextGroup):
        return True
    size = np.abs(group.table).max()
    return bool(np.allclose(group.shares @ group.table[:-1], group.fallback, 0, 1e-6 * size))


def without_scores(model: Model) -> Model:
    groups = tuple(group.model_copy(update={"std_errors": None}) for group in model.groups)
    changes = {
        "groups": groups,
        "metrics": Scorecard(train=Metrics()),
        "findings": (_EDITED,),
        "learning_curve": (),
        "sizes": (),
        **dict.fromkeys(("inference", "spread", "path", "surface", "origin", "score_shares")),
    }
    return model.model_copy(update=changes)
