"""The arithmetic that every exported Python module carries. It needs only the standard library."""

import math
from bisect import bisect_right
from calendar import monthrange
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from slopewise.engine.terms.tokens import term_value, text_terms
from slopewise.tables.cells import UnreadableError, cell_reader, name_matcher, normal


def row_reader(
    rules: Mapping[str, Any], others: Sequence[str]
) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """A function that types a row. A missing number is NaN, and a missing level is None.

    `others` are the training file's other columns, which are no misspellings of these.
    """
    match = name_matcher([*rules, *others])
    readers = {name: cell_reader(rule) for name, rule in rules.items()}

    def read_cell(name: str, cell: Any) -> Any:
        kind = rules[name]["type"]
        try:
            value = readers[name](cell)
        except UnreadableError as error:
            if not (error.stray and rules[name]["stray"]):
                raise ValueError(f"{name!r} must be a {kind} or None, not {cell!r}.") from None
            value = None
        return math.nan if value is None and kind in ("number", "datetime") else value

    def read(row: Mapping[str, Any]) -> dict[str, Any]:
        cells = {normal(str(key)): cell for key, cell in row.items()} | dict(row)
        if not cells.keys() >= rules.keys():
            meant = match([key for key in cells if isinstance(key, str)])
            cells |= {name: cells[key] for key, name in meant.items()}
        if rules and cells.keys().isdisjoint(rules):
            raise ValueError(f"The row names none of the model's inputs: {list(rules)}.")
        return {name: read_cell(name, _as_json(cells.get(name))) for name in rules}

    return read


def _as_json(cell: Any) -> Any:
    """What a request would hold for a value from a database driver or a data frame."""
    if cell is None or isinstance(cell, str | int):
        return cell
    if isinstance(cell, float):
        return None if math.isnan(cell) else float(cell)
    if hasattr(cell, "as_integer_ratio"):  # A Decimal's text would not follow a decimal comma.
        return _as_json(float(cell))
    return cell if isinstance(cell, list | dict) else str(cell)


def without(x: float, codes: Sequence[float]) -> float:
    return math.nan if x in codes else x


def fill(x: float, value: float) -> float:
    return value if math.isnan(x) else x


def clip(x: float, low: float, high: float) -> float:
    return x if math.isnan(x) else min(max(x, low), high)


def ramp(x: float, start: float, end: float) -> float:
    """0 at `start` and 1 at `end`: straight between them, and level beyond."""
    return (clip(x, min(start, end), max(start, end)) - start) / (end - start)


def log(x: float) -> float:
    return math.log(x) if x > 0 else math.nan


def log1p(x: float) -> float:
    return math.log1p(x) if x > -1 else math.nan


def sqrt(x: float) -> float:
    return math.sqrt(x) if x >= 0 else math.nan


def days(seconds: float) -> float:
    return seconds / 86_400


def ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan


def bin_of(x: float, edges: Sequence[float], names: Sequence[str]) -> str:
    """A bin includes its lower edge. The last name is for a missing value."""
    return names[-1 if math.isnan(x) else bisect_right(edges, x)]


def calendar(seconds: float, part: str) -> int | None:
    """The `month` or `week` from 1, the `weekday` from Monday, 0, the `hour`, or `day` as MMDD.

    The `monthday` is from 1, and any month's last is 31.
    """
    if math.isnan(seconds):
        return None
    moment = datetime(1970, 1, 1) + timedelta(seconds=math.floor(seconds))
    if part == "week":
        return min((moment.timetuple().tm_yday + 6) // 7, 52)
    if part == "monthday":
        return 31 if moment.day == monthrange(moment.year, moment.month)[1] else moment.day
    if part == "day":
        return 100 * moment.month + moment.day
    return {"month": moment.month, "weekday": moment.weekday(), "hour": moment.hour}[part]


def text_weights(
    text: str | None, unit: str, weights: Mapping[str, Sequence[float]], composed: bool
) -> Iterable[tuple[Sequence[float], float]]:
    """The summed weights of a text's known terms, and the value of each, if it has any."""
    terms = text_terms(text, unit, composed)
    if known := [weights[term] for term in terms if term in weights]:
        yield list(map(sum, zip(*known, strict=True))), term_value(len(terms), unit)


def add_up(base: Sequence[float], terms: Iterable[tuple[Sequence[float], float]]) -> list[float]:
    scores = list(base)
    for weights, value in terms:
        scores = [score + weight * value for score, weight in zip(scores, weights, strict=True)]
    if not all(map(math.isfinite, scores)):
        raise ValueError("The row gives a result too large to represent.")
    return scores


def exp(score: float) -> float:
    try:
        return math.exp(score)
    except OverflowError:
        raise ValueError("The row gives a result too large to represent.") from None


def log_logistic(score: float) -> float:
    return min(score, 0) - math.log1p(math.exp(-abs(score)))


def logistic(score: float) -> float:
    return 1 / (1 + math.exp(-score)) if score > -700 else math.exp(score)


def softmax(scores: Sequence[float]) -> list[float]:
    highest = max(scores)
    odds = [math.exp(score - highest) for score in scores]
    total = sum(odds)
    return [share / total for share in odds]
