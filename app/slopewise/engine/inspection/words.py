"""The words of a text that count most for each class, as its effect shows them."""

from collections.abc import Sequence

from slopewise.engine.data.target import label_text
from slopewise.engine.model import Model
from slopewise.engine.terms.groups import Group
from slopewise.engine.terms.text_group import MOST_TELLING, TextGroup

_TERMS_BY_CLASS, _FEWEST_BY_CLASS = 20, 3


def telling_words(
    model: Model, groups: Sequence[Group]
) -> tuple[dict[str, list[str]], dict[str, float]]:
    """Returns each class's words and pairs in one text, and the share of rows that has each."""
    texts = (group for group in groups if isinstance(group, TextGroup))
    group, names = max(texts, key=lambda text: text.vocabulary.unit != "characters"), _sides(model)
    most = max(min(_TERMS_BY_CLASS, MOST_TELLING // len(names)), _FEWEST_BY_CLASS)
    best, word = [own[:most] for own in group.telling_cells(groups)], group.vocabulary.as_text
    top = {name: list(map(word, own)) for name, own in zip(names, best, strict=True)}
    return top, {word(cell): group.shares[cell] for own in best for cell in own}


def _sides(model: Model) -> list[str]:
    if model.classes is None:
        return ["higher", "lower"]
    positive_first = sorted(model.classes, key=lambda label: label != model.positive_class)
    return [label_text(label) for label in positive_first]
