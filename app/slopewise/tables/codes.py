"""Numbers such as −9999 that stand for something else: "not measured", "refused" or "never"."""

from itertools import product

import numpy as np

from slopewise.engine.data.codes import looks_like_code
from slopewise.engine.data.table import Codes, Floats

_MOST_AT_AN_END = 4
_MANY_VALUES = 10
_SPIKE = 3


def find_codes(ordered: Floats) -> dict[float, int]:
    """The codes among sorted values, with their counts. They lie apart, at either end."""
    is_repeated = len(ordered) > 3 and (ordered[0] == ordered[1] or ordered[-1] == ordered[-2])
    if not is_repeated and not any(looks_like_code(end, 1) for end in ordered[[0, -1]]):
        return {}
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    values, counts = ordered[starts], np.diff(np.append(starts, len(ordered)))
    common = max(5, len(ordered) // 100)
    most_low, most_high = (_candidates(values[::way], counts[::way], common) for way in (1, -1))
    # The most that will do: −8888 stands apart only together with −9999.
    for low, high in sorted(product(range(most_low + 1), range(most_high + 1)), key=sum)[:0:-1]:
        stop = len(values) - high
        if stop - low < 2 or counts[low:stop].sum() < 3:
            continue
        rest, ends = values[low:stop], (slice(low), slice(stop, None))
        apart = [_stand_apart(values[end], counts[end], rest, common) for end in ends]
        if apart[1] and (apart[0] or _end_in_never(values[:stop], counts[:stop], low)):
            return {
                float(v): int(n)
                for end in ends
                for v, n in zip(values[end], counts[end], strict=True)
            }
    return {}


def _candidates(values: Floats, counts: Codes, common: int) -> int:
    """How many of the first values look like codes, or are common. Zero is an amount."""
    for taken, (value, count) in enumerate(zip(values[:_MOST_AT_AN_END], counts, strict=False)):
        if not value or not (count >= common or looks_like_code(value, count + taken)):
            return taken
    return min(len(values), _MOST_AT_AN_END)


def _end_in_never(values: Floats, counts: Codes, codes: int) -> bool:
    """Whether the first `codes` values end in a −1 that means "never", beside counts from 0.

    It lies too close to be told by a gap. It is the last negative value, and far commoner than a
    neighbour, which the lowest step of a scale would not be.
    """
    if values[codes - 1] != -1 or values[codes] < 0 or len(values) - codes <= _MANY_VALUES:
        return False
    is_spike = counts[codes - 1] > _SPIKE * np.median(counts[codes : codes + 3])
    return bool(is_spike) and all(looks_like_code(code, 2) for code in values[: codes - 1])


def _stand_apart(codes: Floats, counts: Codes, rest: Floats, common: int) -> bool:
    """The less the values look like codes, the wider the gap must be beside the rest's spread."""
    if not len(codes):
        return True
    low, high = float(rest[0]), float(rest[-1])
    gap, rows = max(low - float(codes[-1]), float(codes[0]) - high), int(counts.sum())
    if not all(looks_like_code(code, rows) for code in codes):
        return len(rest) > _MANY_VALUES and gap > 5 * (high - low)
    are_the_only_negatives = codes[-1] < 0 <= low and rows > 1
    is_spike = rows >= common and len(rest) > 2 * _MANY_VALUES
    return bool(are_the_only_negatives) or gap > (0.5 if is_spike else 2) * (high - low)
