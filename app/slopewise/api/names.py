"""Names that users choose, and those made for them."""

import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator, Field

from slopewise.documents import normal_text

LONGEST_MODEL_NAME = 100
_MODEL_NAME = re.compile(r"\w[\w. -]*")


def slug(text: str) -> str:
    """Lower-case ASCII words joined by hyphens. May be empty."""
    unaccented = unicodedata.normalize("NFKD", text.casefold()).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9_]+", unaccented))


def _check_model_name(text: str) -> str:
    """A name is part of a URL's path and of `name@version`, and must not pass for an id."""
    name = normal_text(text)
    if name.startswith("mdl_"):
        raise ValueError("Only ids start with 'mdl_'. Choose another name.")
    if not _MODEL_NAME.fullmatch(name):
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
Line = Annotated[str, Field(min_length=1, max_length=255), AfterValidator(_check_printable)]
