"""The terms of a text that count most: those with a large effect, if they are not too rare."""

from collections.abc import Sequence
from itertools import chain, zip_longest

import numpy as np

from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.data.target import label_text
from slopewise.engine.model import Model
from slopewise.engine.terms.groups import Group

_CANDIDATES = 5_000
_TERMS_BY_CLASS, _FEWEST_BY_CLASS, _TERMS_IN_ALL = 20, 3, 300


def listing_order(group: Group, groups: Sequence[Group]) -> list[int]:
    """Returns the cells of one of a model's groups, with the classes taking turns at their best."""
    telling = _telling(group, groups) if _is_of_words(group) else []
    turns = (cell for turn in zip_longest(*telling) for cell in turn if cell is not None)
    sizes = np.abs(group.table[:-1]).max(axis=1) * np.sqrt(group.shares)
    return list(dict.fromkeys(chain(turns, np.argsort(-sizes, kind="stable").tolist())))


def telling_words(
    model: Model, groups: Sequence[Group]
) -> tuple[dict[str, list[str]], dict[str, float]]:
    """Returns each class's words and pairs in one text, and the share of rows that has each."""
    group, names = max(groups, key=_is_of_words), _sides(model)
    most = max(min(_TERMS_BY_CLASS, _TERMS_IN_ALL // len(names)), _FEWEST_BY_CLASS)
    best, texts = [own[:most] for own in _telling(group, groups)], _as_texts(group)
    top = {name: [texts[cell] for cell in own] for name, own in zip(names, best, strict=True)}
    return top, {texts[cell]: group.shares[cell] for own in best for cell in own}


def _telling(group: Group, groups: Sequence[Group]) -> list[list[int]]:
    """Returns the common cells that help each output, best first. One output has up and down.

    A word is judged as a text of its own, since its n-grams carry part of its effect.
    """
    texts, [name] = _as_texts(group), group.columns
    frame = Frame(len(texts), {name: np.array(texts, object)})
    effects: Floats = np.sum([g.contribution(frame) for g in groups if g.columns == (name,)], 0)
    sides = effects.T if effects.shape[1] > 1 else np.vstack([effects.T, -effects.T])
    scores = sides * np.sqrt(group.shares[: len(texts)])
    return [
        np.argsort(-own, kind="stable")[: min((own > 0).sum(), _TERMS_IN_ALL)].tolist()
        for own in scores
    ]


def _as_texts(group: Group) -> list[str]:
    key = group.vocabulary
    assert key is not None
    if key.unit != "characters":
        return [key.label(cell) for cell in range(min(len(key.terms), _CANDIDATES))]
    return [term.strip() for term in key.terms[:_CANDIDATES]]


def _is_of_words(group: Group) -> bool:
    return group.vocabulary is not None and group.vocabulary.unit != "characters"


def _sides(model: Model) -> list[str]:
    if model.classes is None:
        return ["higher", "lower"]
    positive_first = sorted(model.classes, key=lambda label: label != model.positive_class)
    return [label_text(label) for label in positive_first]
