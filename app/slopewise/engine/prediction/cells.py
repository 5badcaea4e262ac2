"""The columns that answers add to a table."""

from collections.abc import Sequence
from typing import NamedTuple

from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.spec import Label


class Categorical(NamedTuple):
    """A column in which few values repeat, so that no row needs an object of its own."""

    values: Sequence[Label | None]
    codes: Codes


Cells = Floats | Categorical
