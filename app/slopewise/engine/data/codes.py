"""How instruments and surveys spell "not measured", "refused" or "never" as a number."""

import re

from slopewise.engine.data.table import Column

# The first kind is a code even if one row alone holds it.
_USUAL = re.compile(r"-?9{2,9}(?:\.9+)?|-200|-999\.25|-32768")
_LIKELY = re.compile(r"-?(?:9+[5-8]|7{2,}|8{2,}|32767|65535|214748364[78])|-[789]|-1{3,}")


def looks_like_code(value: float, rows: int) -> bool:
    """`rows` is how many hold the value."""
    text = repr(float(value)).removesuffix(".0")
    return bool(_USUAL.fullmatch(text) or (rows > 1 and _LIKELY.fullmatch(text)))


def spelt_codes(column: Column) -> tuple[float, ...]:
    """Returns the codes that are spelt like codes. The others are only common, far values."""
    return tuple(code for code in column.codes if looks_like_code(code, rows=2))
