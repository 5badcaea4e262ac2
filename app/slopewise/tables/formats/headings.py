"""Tell titles, column names and units from rows of data, by how they differ from those below."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median_high

from slopewise.tables.cells import normal
from slopewise.tables.evidence import Kind, kind_of
from slopewise.tables.schema import Schema

MOST_TITLES = 60
_COMPARED_ROWS = 20
_COMPARED_COLUMNS = 1_000
_SHORT_WHOLE = re.compile(r"0|[1-9][0-9]{0,8}")
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Record:
    """A row of the grid, from `line` up to `next_line`."""

    line: int
    cells: Sequence[str]
    next_line: int

    @cached_property
    def texts(self) -> list[str]:
        return [normal(cell) for cell in self.cells]

    @cached_property
    def filled(self) -> int:
        return sum(map(bool, self.texts))

    @cached_property
    def kinds(self) -> list[Kind]:
        return [kind_of(text) for text in self.texts]

    @cached_property
    def has_values(self) -> bool:
        """Whether it holds a number, a date or a boolean, as names seldom do."""
        return any(kind_of(text).is_value for text in self.texts)


def count_titles(head: Sequence[Record]) -> int:
    """How many of the first records stand above the table."""
    usual = median_high(record.filled for record in head[len(head) // 2 :])
    start = 0
    while start < len(head) - 1 and _is_lone_title(head[start], head[start + 1], usual):
        start += 1
    # Export details and group names fill more cells, so they count only above a clear header.
    for index in range(start + 1, min(len(head) - 1, MOST_TITLES)):
        above, candidate = head[start:index], head[index]
        gap = candidate.line > above[-1].next_line
        if not gap and not all(_is_sparse(record, candidate) for record in above):
            continue
        widths = [record.filled for record in above if not _is_comment(record, candidate)]
        full = candidate.filled >= max([usual - 1, *widths])
        if full and _is_clear_header(candidate, head[index + 1 :]):
            top = above[0]
            is_header = _is_header_over_values(top, head[start + 1 :]) and top.filled >= usual
            return start if is_header and usual > 1 and not _is_comment(top, candidate) else index
    return start


def _is_lone_title(record: Record, following: Record, usual: int) -> bool:
    if record.filled > 1:
        return False
    if record.texts[0].startswith("```"):
        return True
    position = next(index for index, text in enumerate(record.texts) if text)
    below = following.kinds[position : position + 1]
    is_data = record.has_values and any(kind.is_value for kind in below)
    beside_index = usual == 2 and position == 1
    return usual > 1 and not is_data and not beside_index


def _is_comment(record: Record, header: Record) -> bool:
    return record.texts[0].startswith("#") and len(record.cells) != len(header.cells)


def _is_sparse(record: Record, header: Record) -> bool:
    most = min(header.filled - 1, header.filled // 2 + 1)
    return record.filled <= most or _is_comment(record, header)


def _value_columns(below: Sequence[Record], step: int = 1) -> list[int]:
    """The positions, at every `step`, where these rows mostly hold numbers, dates or booleans."""
    votes = Counter[int]()
    for record in below[:_COMPARED_ROWS]:
        for position in range(0, len(record.texts), step):
            kind = kind_of(record.texts[position])
            votes[position] += 1 if kind.is_value else -(kind is Kind.WORD)
    return [position for position, vote in votes.items() if vote > 0]


def _kinds_over_values(record: Record, below: Sequence[Record], step: int = 1) -> list[Kind]:
    return [kind_of(record.texts[i]) for i in _value_columns(below, step) if i < len(record.texts)]


def _is_header_over_values(record: Record, below: Sequence[Record]) -> bool:
    return Kind.WORD in _kinds_over_values(record, below) and not record.has_values


def _is_clear_header(record: Record, below: Sequence[Record]) -> bool:
    return _is_header_over_values(record, below) and below[0].has_values


def is_header(first: Record, below: Sequence[Record], like: Schema | None) -> bool:
    """Whether `first` names the columns. A model trained with no header expects none."""
    # In a very wide table, an even share of the columns is evidence enough.
    over_values = _kinds_over_values(first, below, len(first.texts) // _COMPARED_COLUMNS + 1)
    if like and like.read_as.header is False and not (over_values and not first.has_values):
        return False
    words, values = over_values.count(Kind.WORD), sum(kind.is_value for kind in over_values)
    if words and words >= values:
        return True
    if first.has_values:
        return _counts_up(first, below) or (words > 0 and _is_worded(first))
    has_markers = first.kinds.count(Kind.BLANK) > first.texts.count("")
    return not (has_markers and over_values) and not _recurs(first, below)


def _is_worded(record: Record) -> bool:
    """Whether its words are names, not the stray text (`<5`, `12*`) of a row of data."""
    words = [t for t, kind in zip(record.texts, record.kinds, strict=True) if kind is Kind.WORD]
    return all(word[0].isalpha() for word in words) and record.kinds[0] is Kind.WORD


def _recurs(first: Record, below: Sequence[Record]) -> bool:
    """Whether its cells occur again in their columns, as levels do: most of them, or one often."""
    others = [record for record in below if record.texts != first.texts or len(first.texts) == 1]
    seen = Counter(cell for record in others for cell in enumerate(record.texts))
    times = [seen[cell] for cell in enumerate(first.texts) if cell[1]]
    return 2 * sum(map(bool, times)) > len(times) or max(times) > 1


def _counts_up(first: Record, below: Sequence[Record]) -> bool:
    """Whether its values are names all the same: years, dates, even steps or pandas's 0, 1, 2."""
    values = {i: first.texts[i] for i, kind in enumerate(first.kinds) if kind.is_value}
    rows = below[:_COMPARED_ROWS]
    under = [(r.texts[i], r.kinds[i]) for r in rows for i in values if i < len(r.texts)]
    if all(first.kinds[i].is_date for i in values):
        return bool(under) and not any(kind.is_date for _, kind in under)
    counting = list(values.values()) == [str(number) for number in range(len(values))]
    if counting and not first.texts[0] and [row.texts[0] for row in rows[:2]] == ["0", "1"]:
        return True
    if len(values) < 2 or not all(_SHORT_WHOLE.fullmatch(text) for text in values.values()):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(values.values())}
    if all(_YEAR.fullmatch(text) for text in values.values()):
        years = sum(bool(_YEAR.fullmatch(text)) for text, _ in under)
        return (min(steps) > 0 or max(steps) < 0) and 4 * years < len(under)
    is_scale = len(values) > 2 and len(steps) == 1 and min(steps) > 0
    if is_scale and len(rows) > 2 and all(kind.is_fraction for _, kind in under):
        return True
    fractions = {i for r in rows for i, kind in enumerate(r.kinds) if kind.is_fraction}
    return counting and len(rows) > 4 and (len(values) > 4 or len(fractions & values.keys()) > 1)


def is_like_data(record: Record, body: Sequence[Record]) -> bool:
    """Whether it holds a value, or a gap, wherever the body's rows hold values."""
    kinds = _kinds_over_values(record, body)
    return Kind.WORD not in kinds and 2 * sum(k.is_value for k in kinds) > len(_value_columns(body))


def is_units(record: Record, below: Sequence[Record]) -> bool:
    """Whether the row under the header gives each number's unit."""
    if len(below) < 3 or record.has_values:
        return False
    positions = [i for i in _value_columns(below) if i < len(record.texts) and record.texts[i]]
    words = {record.texts[i] for i in positions if record.kinds[i] is Kind.WORD}
    return len(words) > 1 or (bool(words) and 1 < len(positions) == record.filled)
