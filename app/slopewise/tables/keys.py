"""Whole numbers that name things, such as stores and postcodes, and have no slope."""

import re

import polars as pl

_THINGS = (
    "store|shop|branch|outlet|dept|department|site|station|region|district|zone|ward|route|"
    "product|item|article|part|model|account|customer|client|vendor|supplier|employee|agent|"
    "patient|policy|machine|plant|warehouse"
)
_NAME = re.compile(
    r"(?:.* )?(?:id|(?<!of )code|zip5?|zipcode|postcode|postalcode|pincode|plz|fips|sku)|id .*"
    rf"|(?:.* )?(?:{_THINGS}) ?(?:id|key|code|no|nr|nbr|num|number)"
    r"|store|shop|branch|dept|department"
)
_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
# Above this many different values a row, a key numbers the rows themselves.
_MOST_DIFFERENT = 0.9


def is_repeating_key(name: str, cells: pl.Series) -> bool:
    """Judged on one block. With two values, a slope is all that levels would be."""
    if not _NAME.fullmatch(_BETWEEN_WORDS.sub(" ", name).strip().lower()):
        return False
    present = cells.drop_nulls()
    return 2 < present.n_unique() < _MOST_DIFFERENT * len(present)
