"""Choose the delimiter. CleverCSV decides among those that a table of numbers leaves open."""

import re

from slopewise.tables.cells import normal
from slopewise.tables.evidence import kind_of
from slopewise.tables.schema import Schema

SAMPLE_CHARACTERS = 6_000
_DELIMITERS = ",;\t|"
_BARE_COMMA = re.compile(r"(?<![0-9]),|,(?![0-9])")


def find_delimiter(sample: list[str], like: Schema | None) -> str:
    lines = [line.rstrip("\r\n")[:SAMPLE_CHARACTERS] for line in sample if line.strip()]
    if _is_one_column_of_numbers(lines):
        return ";"
    if lines and (known := _training_delimiter(lines, like)):
        return known
    if _are_spaced_numbers(lines) or (lines and are_quoted_names(lines[0], " ")):
        return " "
    text = "\n".join(lines).replace("\0", "")
    present = [delimiter for delimiter in _DELIMITERS if delimiter in text]
    if _commas_are_decimal(lines):
        present.remove(",")
    if len(present) < 2:
        return (present or [","])[0]
    import clevercsv  # Slow to import, and a file of plain numbers has no need of it.

    dialect = clevercsv.Detector().detect(text, delimiters=present)
    return str((dialect and dialect.delimiter) or present[0])


def are_quoted_names(line: str, delimiter: str) -> bool:
    """Whether the line is a header as R writes one."""
    return bool(re.fullmatch(rf'"[^"]*"(?:{re.escape(delimiter)}"[^"]*")+', line.strip()))


def _training_delimiter(lines: list[str], like: Schema | None) -> str | None:
    """The training file's delimiter, if it fits: a row or two are too few to detect one from."""
    if like is None or (delimiter := like.read_as.delimiter) is None:
        return None
    cells = [normal(cell).strip('"') for cell in lines[0].split(delimiter)]
    names = {rule.name for rule in like.columns}
    is_row = len(cells) > 1 and len(names) - len(cells) in (0, 1) and delimiter in ";\t|"
    return delimiter if is_row or names.issuperset(cells) else None


def _is_one_column_of_numbers(lines: list[str]) -> bool:
    """A name above numbers whose commas and spaces are their own, such as `1,5` or `1 234`."""
    if len(lines) < 2 or re.search(r"[,;\t|]", lines[0]) or kind_of(normal(lines[0])).is_value:
        return False
    cells = [normal(line) for line in lines[1:]]
    marks = "," if " " in lines[0].strip() else ", "
    could_split = any(mark in cell for cell in cells for mark in marks)
    return could_split and all(kind_of(cell).is_number for cell in cells)


def _commas_are_decimal(lines: list[str]) -> bool:
    """`Height, cm;Weight, kg` above `1,5;2,5` splits evenly at commas too, but is not meant to."""
    with_commas = [line for line in lines if "," in line]
    if len(with_commas) < 2 or any(_BARE_COMMA.search(line) for line in with_commas[1:]):
        return False
    return any(all(mark in line for line in with_commas) for mark in ";\t")


def _are_spaced_numbers(lines: list[str]) -> bool:
    """Whether the lines are columns lined up with spaces, as numerical programs write them."""
    body = lines[len(lines) // 2 :]
    if not body or any(re.search(r"[,;|]", line) for line in body):
        return False
    rows = [line.split() for line in body]
    if len({len(row) for row in rows}) > 1 or len(rows[0]) < 2:
        return False
    if all(line.count("\t") for line in body) and not all("  " in line for line in body):
        return False
    numbers = sum(kind_of(cell).is_number for row in rows for cell in row)
    is_header = len(lines[0].split()) == len(rows[0])
    return numbers >= len(rows) * (1 if is_header else len(rows[0]) / 2 + 0.5)
