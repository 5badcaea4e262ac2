"""Where the table starts in a grid of text, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median_high

from slopewise.errors import InvalidInputError
from slopewise.tables.cells import normal
from slopewise.tables.evidence import Kind, kind_of
from slopewise.tables.formats.source import Header, Reading, no_rows
from slopewise.tables.schema import Schema

_HEAD_ROWS = 100
_HEAD_CELLS = 100_000
_MOST_TITLES = 60
_COMPARED_ROWS = 20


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

    @property
    def has_values(self) -> bool:
        """Whether it holds a number, a date or a boolean, as names seldom do."""
        return any(kind.is_value for kind in self.kinds)


@dataclass(frozen=True)
class Layout:
    titles: Sequence[Record]
    """Rows that are left out, above the first row of data."""
    heading: Record | None
    header: Header
    skip_rows: int
    first_line: int


def find_layout(records: Iterable[Record], reading: Reading) -> Layout:
    """Lay out a grid from its first records, which start after any `skip_rows`."""
    options, head = reading.options, _head(records)
    if not head:
        raise no_rows()
    named = _naming_row(head, reading.like) if reading.like else None
    start = 0
    if options.skip_rows is None:
        start = _count_titles(head) if named is None else named
    first, below = head[start], head[start + 1 :]
    has_header = options.header
    if has_header is None:
        has_header = start == named or _is_header(first, below, reading.like)
    if not has_header:
        header = _numbered(head[start:], reading)
        return Layout(head[:start], None, header, first.line - 1, first.line)
    if not below:
        raise no_rows(
            "Its only row was taken for column names; set `header` to false if it is data."
        )
    units = below[:1] if options.skip_rows is None and _is_units(below[0], below[1:]) else []
    header = Header.of(first.cells, reading.limits)
    return Layout(head[:start] + units, first, header, first.line - 1, below[len(units)].line)


def _head(records: Iterable[Record]) -> list[Record]:
    """The first records that hold something. Rulers, as under a Markdown header, do not."""
    head: list[Record] = []
    cells = 0
    for record in records:
        if record.filled and not _is_ruler("".join(record.texts)):
            head.append(record)
            cells += len(record.cells)
        if len(head) == _HEAD_ROWS or (cells > _HEAD_CELLS and len(head) > 5):
            break
    return head


def _is_ruler(text: str) -> bool:
    return not text.strip("-=+:| ") and ("---" in text or "===" in text)


def _naming_row(head: Sequence[Record], like: Schema) -> int | None:
    """The row that names most of a model's columns, if any row names one."""
    known = {rule.name for rule in like.columns}
    counts = [len(known.intersection(record.texts)) for record in head[:_MOST_TITLES]]
    best = counts.index(max(counts))
    is_data = counts[best] * 2 <= head[best].filled and head[best].has_values
    return best if counts[best] and not is_data else None


def _count_titles(head: Sequence[Record]) -> int:
    usual = median_high(record.filled for record in head[len(head) // 2 :])
    start = 0
    while start < len(head) - 1 and _is_lone_title(head[start], head[start + 1], usual):
        start += 1
    # Export details and group names fill more cells, so they count only above a clear header.
    for index in range(start + 1, min(len(head) - 1, _MOST_TITLES)):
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


def _value_columns(below: Sequence[Record]) -> list[int]:
    """The positions at which these rows mostly hold numbers, dates or booleans."""
    votes = Counter[int]()
    for record in below[:_COMPARED_ROWS]:
        for position, kind in enumerate(record.kinds):
            votes[position] += 1 if kind.is_value else -(kind is Kind.WORD)
    return [position for position, vote in votes.items() if vote > 0]


def _kinds_over_values(record: Record, below: Sequence[Record]) -> list[Kind]:
    return [record.kinds[i] for i in _value_columns(below) if i < len(record.kinds)]


def _is_header_over_values(record: Record, below: Sequence[Record]) -> bool:
    return Kind.WORD in _kinds_over_values(record, below) and not record.has_values


def _is_clear_header(record: Record, below: Sequence[Record]) -> bool:
    return _is_header_over_values(record, below) and below[0].has_values


def _is_header(first: Record, below: Sequence[Record], like: Schema | None) -> bool:
    over_values = _kinds_over_values(first, below)
    if like and like.read_as.header is False and not (over_values and not first.has_values):
        return False
    words, values = over_values.count(Kind.WORD), sum(kind.is_value for kind in over_values)
    if words and words >= values:
        return True
    if first.has_values:
        return _counts_up(first, below) or (words > 0 and _is_worded(first))
    if any(
        text and kind is Kind.BLANK for text, kind in zip(first.texts, first.kinds, strict=True)
    ):
        return not over_values and not _recurs(first, below)
    return not _recurs(first, below)


def _is_worded(record: Record) -> bool:
    """Whether its words are names, not the stray text (`<5`, `12*`) of a row of data."""
    words = [t for t, kind in zip(record.texts, record.kinds, strict=True) if kind is Kind.WORD]
    return all(word[0].isalpha() for word in words) and record.kinds[0] is Kind.WORD


def _recurs(first: Record, below: Sequence[Record]) -> bool:
    """Whether most of its cells occur again in their columns, as levels do and names do not."""
    others = [record for record in below if record.texts != first.texts or len(first.texts) == 1]
    seen = {cell for record in others for cell in enumerate(record.texts)}
    return 2 * sum(cell in seen for cell in enumerate(first.texts) if cell[1]) > first.filled


def _counts_up(first: Record, below: Sequence[Record]) -> bool:
    """Whether its values are names all the same: years, dates or pandas's 0, 1, 2."""
    values = {i: first.texts[i] for i, kind in enumerate(first.kinds) if kind.is_value}
    rows = below[:_COMPARED_ROWS]
    under = [(r.texts[i], r.kinds[i]) for r in rows for i in values if i < len(r.texts)]
    if all(first.kinds[i].is_date for i in values):
        return bool(under) and not any(kind.is_date for _, kind in under)
    if len(values) < 2 or not all(first.kinds[i] is Kind.WHOLE for i in values):
        return False
    if all(re.fullmatch(r"(19|20)\d\d", text) for text in values.values()):
        years = sum(bool(re.fullmatch(r"(19|20)\d\d", text)) for text, _ in under)
        return all(a < b for a, b in pairwise(values.values())) and 4 * years < len(under)
    counting = list(values.values()) == [str(number) for number in range(len(values))]
    fractions = {i for r in rows for i, kind in enumerate(r.kinds) if kind.is_fraction}
    return counting and len(rows) > 4 and (len(values) > 4 or len(fractions & values.keys()) > 1)


def _is_units(record: Record, below: Sequence[Record]) -> bool:
    """Whether the row under the header gives each number's unit."""
    kinds = _kinds_over_values(record, below)
    return len(below) > 2 and kinds.count(Kind.WORD) > 1 and not record.has_values


def _numbered(head: Sequence[Record], reading: Reading) -> Header:
    """Names for a file with no header: numbers, or a model's own names if the width is right."""
    width = Counter(len(record.cells) for record in head).most_common(1)[0][0]
    used = max(i + 1 for record in head for i, text in enumerate(record.texts) if text)
    used = min(used, width)
    names = [f"column_{position}" for position in range(1, width + 1)]
    if reading.like:
        known = _names_by_width(reading.like, reading.target, used, width)
        names[: len(known)] = known
        used = len(known)
    header = Header.of(names, reading.limits)
    return Header(header.names, frozenset(header.names[used:]))


def _names_by_width(like: Schema, target: str | None, used: int, width: int) -> list[str]:
    names = [rule.name for rule in like.columns]
    inputs = [name for name in names if name != target]
    # Empty cells at the end of each row may be a target left blank, or a trailing delimiter.
    target_is_last = names[: len(inputs)] == inputs
    for choice in (names, inputs) if target_is_last or used != len(inputs) else (inputs, names):
        if used <= len(choice) <= width:
            return choice
    raise InvalidInputError(
        "wrong_width",
        f"The file has no header and {used} columns, but the training file had {len(names)}"
        + (f" ({len(inputs)} without the target)" if inputs != names else "")
        + ". Add a header that names the columns, or give them all in the training file's order.",
    )
