"""Choose the delimiter. CleverCSV does, but for three shapes that it gets wrong.

It splits a lone column, cannot tell lined-up columns from words, and splits at decimal commas.
"""

import re

from slopewise.tables.cells import normal
from slopewise.tables.evidence import kind_of
from slopewise.tables.schema import Schema

SAMPLE_CHARACTERS = 6_000
_DELIMITERS = ",;\t|"
_QUOTED = re.compile(r'"[^"]*"')
_BARE_COMMA = re.compile(r"(?<![0-9]),|,(?![0-9])")


def find_delimiter(sample: list[str], like: Schema | None) -> str:
    lines = [line.rstrip("\r\n")[:SAMPLE_CHARACTERS] for line in sample if line.strip()]
    if not lines:
        return ","
    if _is_one_column_of_numbers(lines):
        return ";"
    if like and normal(lines[0]) in (rule.name for rule in like.columns):
        return like.read_as.delimiter or ","
    if are_quoted_names(lines[0], " ") or _are_spaced_numbers(lines):
        return " "
    text = "\n".join(lines).replace("\0", "")
    present = [mark for mark in _DELIMITERS if mark in text and not _is_in_values(mark, lines)]
    if len(present) < 2:
        return (present or [","])[0]
    import clevercsv  # Slow to import, and a file of plain numbers has no need of it.

    dialect = clevercsv.Detector().detect(text, delimiters=present)
    return str((dialect and dialect.delimiter) or present[0])


def are_quoted_names(line: str, delimiter: str) -> bool:
    """Whether the line is a header as R writes one."""
    return bool(re.fullmatch(rf'"[^"]*"(?:{re.escape(delimiter)}"[^"]*")+', line.strip()))


def _is_one_column_of_numbers(lines: list[str]) -> bool:
    """A name above numbers whose commas and spaces are their own, such as `1,5` or `1 234`."""
    if len(lines) < 2 or re.search(r"[,;\t|]", lines[0]) or kind_of(normal(lines[0])).is_value:
        return False
    cells = [normal(line) for line in lines[1:]]
    marks = "," if " " in lines[0].strip() else ", "
    could_split = any(mark in cell for cell in cells for mark in marks)
    return could_split and all(kind_of(cell).is_number for cell in cells)


def _is_in_values(mark: str, lines: list[str]) -> bool:
    """Whether it belongs to the values, however evenly it would split the lines.

    Any mark does among tabs, which text seldom holds. Among semicolons, decimal commas do.
    """
    holding = [_QUOTED.sub("", line) for line in lines if mark in line]
    if mark != "\t" and all("\t" in line.replace(f"{mark}\t", "").strip() for line in holding):
        return True
    is_decimal = mark == "," and not any(map(_BARE_COMMA.search, holding[1:]))
    return is_decimal and len(holding) > 1 and all(";" in line for line in holding)


def _words(line: str) -> list[str]:
    return _QUOTED.sub('""', line).split()


def _are_spaced_numbers(lines: list[str]) -> bool:
    """Whether the lines are columns lined up with spaces, as numerical programs write them."""
    body = lines[len(lines) // 2 :]
    if not body or any(re.search(r"[,;|]", _QUOTED.sub("", line)) for line in body):
        return False
    rows = [_words(line) for line in body]
    if len({len(row) for row in rows}) > 1 or len(rows[0]) < 2:
        return False
    if all(line.count("\t") for line in body) and not all("  " in line for line in body):
        return False
    numbers = sum(kind_of(cell).is_number for row in rows for cell in row)
    is_header = len(_words(lines[0])) == len(rows[0])
    return numbers >= len(rows) * (1 if is_header else len(rows[0]) / 2 + 0.5)
