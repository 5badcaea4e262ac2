"""Names that users choose, and those made for them."""

import unicodedata
from typing import Annotated

from pydantic import AfterValidator, Field

from slopewise.documents import normal_text

LONGEST_MODEL_NAME = 100
LONGEST_LINE = 255


def slug(text: str) -> str:
    """The words of `text`, in any script, in lower case and joined by hyphens. May be empty."""
    kept = (c if _is_word_character(c) else " " for c in normal_text(text.lower()))
    return "-".join("".join(kept).split())


def _is_word_character(character: str) -> bool:
    return character == "_" or unicodedata.category(character)[0] in "LMN"


def _check_model_name(text: str) -> str:
    """A name is part of a URL's path and of `name@version`, and must not pass for an id."""
    name = normal_text(text)
    if name.startswith("mdl_"):
        raise ValueError("Only ids start with 'mdl_'. Choose another name.")
    is_plain = all(_is_word_character(c) or c in " -." for c in name)
    if not (name and is_plain and _is_word_character(name[0])):
        raise ValueError(
            "A name starts with a letter or a digit, and may also hold spaces, '-', '_' and '.'. "
            f"Try {slug(name) or 'my-model'!r}."
        )
    return name


def _check_printable(text: str) -> str:
    if any(unicodedata.category(character) == "Cc" for character in text):
        raise ValueError(f"{text!r} holds a control character. Take it out.")
    return text


ModelName = Annotated[str, Field(max_length=LONGEST_MODEL_NAME), AfterValidator(_check_model_name)]
Line = Annotated[
    str, Field(min_length=1, max_length=LONGEST_LINE), AfterValidator(_check_printable)
]
