"""What a column's typed values say that its owner should know."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from slopewise.documents import Finding
from slopewise.tables.cells import EPOCH, level_of_number
from slopewise.tables.formats.footer import TOTAL_LABEL
from slopewise.tables.formats.source import number_text
from slopewise.tables.options import ReadOptions
from slopewise.tables.schema import ReadAs
from slopewise.tables.summaries import Summary
from slopewise.tables.wording import EXPECTED
from slopewise.wording import counted, listed, shown

MOST_EXAMPLES = 3
_FEW_LEVELS = 200
_DATE_NAME = re.compile(
    r"Date|[Dd]atum|[Ff]echa|日期|_(?:at|on)$|(?i:(?<![a-z])(?:date|(?:day|dob|born|birthday|sold|"
    r"due|when|start|end|(?:creat|updat|join|hir|order|shipp|open|clos|list)ed)(?![a-z])))"
)
# As a spreadsheet counts days: 1968 to 2064 under a name like a date's, or else 2009 to 2031.
_NAMED_DAYS, _RECENT_DAYS = (25_000, 60_000), (40_000, 48_000)
_ROWS_TO_TELL_DAYS = 20
_END_OF_YEAR_1 = (datetime(2, 1, 1) - EPOCH).total_seconds()
_START_OF_YEAR_9999 = (datetime(9999, 1, 1) - EPOCH).total_seconds()
_FINAL_DOT = re.compile(r"(?<=\w)\.$")


@dataclass
class Strays:
    """The cells of a column that could not be read."""

    count: int = 0
    examples: list[str] = field(default_factory=list)


def column_findings(summary: Summary, strays: Strays, options: ReadOptions) -> Iterator[Finding]:
    name = summary.rule.name
    messages = {
        "stray_text": _stray_text(summary, strays),
        "missing_code": _missing_code(summary, name in options.types) or _placeholder_date(summary),
        "possible_dates": _day_numbers(summary),
        "similar_levels": _similar_levels(summary),
        "possible_totals": _totals(summary),
    }
    remedies: dict[str, list[Any]] = {
        "stray_text": [{"types": {name: "category"}}],
        "missing_code": [{"missing": _markers(summary)}] if summary.codes else [],
        "possible_dates": [{"types": {name: "datetime"}}],
    }
    for code, message in messages.items():
        if message:
            yield Finding(
                code=code,
                message=f"The column {shown(name)} {message}",
                columns=(name,),
                remedies=remedies.get(code, ()),
            )


def unused_options(options: ReadOptions, read_as: ReadAs, met: set[str]) -> Iterator[Finding]:
    """Options that changed nothing, as a slip in one would not. `met` are the markers found."""
    if unmet := [marker for marker in options.missing if marker not in met]:
        message = (
            f"No cell holds {listed(unmet)}, which the option `missing` lists. "
            "Spell it as the file does, or remove it."
        )
        yield Finding(code="unused_option", message=message)
    for name in ("encoding", "delimiter", "quoting", "sheet", "header", "skip_rows"):
        if getattr(options, name) is not None and getattr(read_as, name) is None:
            message = f"The option `{name}` does not apply to {read_as.format}. Remove it."
            yield Finding(code="unused_option", message=message, remedies=({name: None},))


def quoting_findings(summaries: Sequence[Summary]) -> Iterator[Finding]:
    """Quotes that were not meant as CSV means them leave a table that reads, but as text."""
    names = tuple(summary.rule.name for summary in summaries)
    lines = [names[0], *summaries[0].levels]
    if len(names) == 1 and lines[1:] and any(all(m in x for x in lines) for m in ",;\t|"):
        message = (
            f"Each line is a single cell that holds a whole row, such as {shown(lines[1])}. Remove "
            "the quotes around the lines, or split them with a spreadsheet's Text to Columns."
        )
        yield Finding(code="unsplit_rows", message=message, columns=names)
    elif all(len(name) > 2 and name[0] == name[-1] == "'" for name in names):
        message = (
            f"Cells such as {names[0]} are in single quotes, which were kept as part of their "
            "text. Save the file with double quotes."
        )
        yield Finding(code="single_quotes", message=message, columns=names)


def _stray_text(summary: Summary, strays: Strays) -> str | None:
    if not strays.count:
        return None
    return (
        f"has {counted(strays.count, 'value')} that could not be read as "
        f"{EXPECTED[summary.rule.type]}, now missing: {', '.join(strays.examples)}"
        f"{', …' if strays.count > len(strays.examples) else '.'} Correct the file, list the text "
        "in the option `missing`, or make the column a category with the option `types`."
    )


def _markers(summary: Summary) -> list[str]:
    return [number_text(code) for code in summary.codes]


def _missing_code(summary: Summary, is_typed: bool) -> str | None:
    if not summary.codes:
        return None
    about = "" if summary.is_exact else "about "
    held = " and ".join(
        f"{level_of_number(code)} in {about}{counted(rows, 'row')}"
        for code, rows in summary.codes.items()
    )
    treatment = (
        "The option `types` makes each count as an amount."
        if is_typed
        else "As an input, each such code gets a term of its own, unless the option `types` "
        "calls the column a number. As a target, it is left out unless the inputs explain it."
    )
    return (
        f"holds {held}, apart from its other values. {treatment} If a code stands for a missing "
        f"value, set the option `missing` to {json.dumps(_markers(summary))}."
    )


def _placeholder_date(summary: Summary) -> str | None:
    """Databases write the last or the first day of the calendar for "never"."""
    low, high = summary.lowest, summary.highest
    if summary.rule.type != "datetime" or (low > _END_OF_YEAR_1 and high < _START_OF_YEAR_9999):
        return None
    return (
        f"has dates in the year {9999 if high >= _START_OF_YEAR_9999 else 1}. If they stand for a "
        "missing value, list their text in the option `missing`."
    )


def _day_numbers(summary: Summary) -> str | None:
    """A spreadsheet saves a date that has lost its format as days since 1900."""
    low, high = summary.lowest, summary.highest
    is_named = _DATE_NAME.search(summary.rule.name)
    first, last = _NAMED_DAYS if is_named else _RECENT_DAYS
    if not is_named and summary.present < _ROWS_TO_TELL_DAYS:
        return None
    if summary.rule.type != "number" or summary.rule.clock or not first < low <= high < last:
        return None
    return (
        f"holds numbers such as {level_of_number(low)}, which may be a spreadsheet's dates. "
        "If they are, make it a datetime with the option `types`."
    )


def _similar_levels(summary: Summary) -> str | None:
    if len(summary.levels) > _FEW_LEVELS:
        return None
    spellings = defaultdict(list)
    for level, _ in summary.levels.most_common():
        plain = " ".join(unicodedata.normalize("NFKC", level).casefold().split())
        if len(plain) > 1:
            spellings[_FINAL_DOT.sub("", plain)].append(level)
    alike = [levels for levels in spellings.values() if len(levels) > 1]
    if not alike:
        return None
    return (
        f"has levels that differ only in spelling, such as {listed(alike[0])}. "
        "They count as different levels; if they are one, spell them alike."
    )


def _totals(summary: Summary) -> str | None:
    for level, count in summary.levels.items():
        if TOTAL_LABEL.fullmatch(level.rstrip(":")):
            return (
                f"has the level {shown(level)} in {counted(count, 'row')}. "
                "If such rows add up other rows, remove them, or they are trained on as data."
            )
    return None
