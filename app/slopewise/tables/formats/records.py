"""JSON and JSON Lines."""

import io
import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, repeat
from typing import Any, Literal

import orjson
import polars as pl

from slopewise.documents import nesting_depth
from slopewise.errors import InvalidInputError
from slopewise.tables.formats.content import Text
from slopewise.tables.formats.source import (
    Header,
    Notes,
    Source,
    batched,
    check_density,
    no_rows,
    number_text,
    unreadable_file,
)
from slopewise.tables.options import ReadLimits
from slopewise.tables.schema import ReadAs
from slopewise.wording import shown

Row = dict[str, Any]

_START = re.compile(
    r'\s*(?:(?://|#|```).*\n\s*){0,9}(?:\[\s*(?:[{\]"]|-?[\d.]+\s*,|\[\s*[-"\d\[tfn])|\{\s*["}])'
)
_NEXT_OBJECT = re.compile(r"\}[ \t]*[\r\n]\s*\{")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_TOO_LONG_FOR_ORJSON = b"0" * 19
_NULL = type(None)
_CHUNK_CHARACTERS = 1 << 18
_CACHED_ROWS = 200
_HELD_BYTES = 1 << 25


def is_json(start: str) -> bool:
    """Under a comment or a code fence too, so that it is refused as JSON and not read as CSV."""
    return bool(_START.match(start))


def open_json(text: Text) -> Source:
    limits = text.reading.limits
    kind, rows = _rows(text)
    keys: dict[str, None] = {}
    number = fields = 0
    for number, row in enumerate(rows(), 1):
        if not isinstance(row, dict):
            raise unreadable_file(
                f"Row {number} is {shown(row)}. Each row must be an object, such as "
                '{"area": 90, "city": "Paris"}.'
            )
        fields += len(row)
        if not row.keys() <= keys.keys():
            keys.update(dict.fromkeys(row))
            limits.check("max_columns", len(keys), "The rows have too many different fields")
    if not keys:
        raise no_rows()
    check_density(number * len(keys), fields)
    header = Header.of(list(keys), limits)
    like = text.reading.like
    typed = {rule.name for rule in like.columns} if like else set(header.names)

    def blocks(size: int, notes: Notes) -> Iterator[pl.DataFrame]:
        for index, batch in enumerate(batched(rows(), size)):
            columns = {}
            by_name = zip(header.names, _columns(batch, keys), strict=True)
            for position, (name, (cells, kinds)) in enumerate(by_name):
                if kinds & {dict, list}:
                    _check_nesting(cells, name, index * size, limits, allowed=name not in typed)
                columns[str(position)] = _series(cells, kinds)
            yield pl.DataFrame(columns)

    read_as = ReadAs(format=kind, compression=text.compression, encoding=text.encoding)
    return Source(read_as, header.names, blocks, [*text.findings, *header.findings], header.unnamed)


def _columns(rows: list[Row], keys: Collection[str]) -> list[tuple[list[Any], set[type]]]:
    """Each key's cells, and their types apart from null."""
    columns: list[tuple[list[Any], set[type]]] = [([], set()) for _ in keys]
    # So few rows stay in the processor's cache from one key to the next.
    for some in batched(rows, _CACHED_ROWS):
        for key, (cells, kinds) in zip(keys, columns, strict=True):
            found = list(map(dict.get, some, repeat(key)))
            cells += found
            kinds.update(map(type, found))
    return [(cells, kinds - {_NULL}) for cells, kinds in columns]


def _rows(text: Text) -> tuple[Literal["json", "jsonl"], Callable[[], Iterator[Any]]]:
    """A single document has to be held whole. JSON Lines are streamed, unless they are short."""
    limits = text.reading.limits
    with text.open() as stream:
        start = stream.read(1 << 20).lstrip()
        if not (start.startswith("{") and _NEXT_OBJECT.search(start)):
            start += stream.read(limits.max_json_bytes)
    if start.startswith("{") and _NEXT_OBJECT.search(start):
        if text.compression or text.reading.path.stat().st_size > _HELD_BYTES:
            return "jsonl", lambda: chain.from_iterable(_lines(text))
        held = cache(lambda: list(chain.from_iterable(_lines(text))))
        return "jsonl", lambda: iter(held())
    limits.check("max_json_bytes", len(start), "The JSON is too long (JSON Lines may be longer)")
    rows = _table_in(_parse(start, 1, limits))
    return "json", lambda: iter(rows)


def _lines(text: Text) -> Iterator[list[Any]]:
    """The values of the lines, many at a time."""
    limits, first = text.reading.limits, 1
    with text.open() as stream:
        while chunk := stream.read(_CHUNK_CHARACTERS):
            chunk += stream.readline(limits.max_json_bytes + 1)
            values = _parse_quickly(chunk, bytes.splitlines)
            if values is None or len(chunk) > limits.max_json_bytes:
                lines = io.StringIO(chunk, newline="").readlines()
                yield list(_each_line(lines, first, limits))
                first += len(lines)
            else:
                yield values
                first += len(values)


def _each_line(lines: list[str], first: int, limits: ReadLimits) -> Iterator[Any]:
    for number, line in enumerate(lines, first):
        if len(line) > limits.max_json_bytes:
            limits.check("max_json_bytes", len(line), f"Line {number} is too long")
        if not line.isspace():
            yield _parse(line.rstrip(), number, limits)


def _parse_quickly(text: str, documents: Callable[[bytes], list[bytes]]) -> list[Any] | None:
    """orjson is quicker, but rounds long whole numbers and refuses NaN. `json` takes those."""
    with suppress(orjson.JSONDecodeError, UnicodeError):
        data = text.encode()
        if _TOO_LONG_FOR_ORJSON not in data.translate(_DIGITS_AS_ZEROS):
            return list(map(orjson.loads, documents(data)))
    return None


def _parse(document: str, line: int, limits: ReadLimits) -> Any:
    if values := _parse_quickly(document, lambda whole: [whole]):
        return values[0]
    try:
        return json.loads(document)
    except json.JSONDecodeError as error:
        raise unreadable_file(
            f"The file is not valid JSON at line {line + error.lineno - 1}, character "
            f"{error.colno}: {error.msg}. Send a list of objects, or one object on each line, "
            "with no comments, code fences or trailing commas."
        ) from None
    except RecursionError:
        limits.check("max_json_depth", len(document), "The JSON is nested too deeply")
        raise


def _table_in(document: Any) -> list[Any]:
    """The rows of a list, of a wrapper such as {"rows": [...]}, or of the forms pandas writes."""
    if isinstance(document, list):
        return document
    parts = list(document.values())
    lists = [part for part in parts if isinstance(part, list)]
    if isinstance(document.get("rows"), list) and "columns" not in document:
        return list(document["rows"])
    if len(tables := [part for part in lists if part and isinstance(part[0], dict)]) == 1:
        return tables[0]
    names, data = document.get("columns"), document.get("data", document.get("rows"))
    if isinstance(names, list) and isinstance(data, list) and all(map(_is_list, data)):
        return [_zipped(list(map(str, names)), row) for row in data]
    if parts and len(lists) == len(parts):
        if len(set(map(len, lists))) > 1:
            raise unreadable_file("The JSON holds lists of different lengths. Send a list of rows.")
        return [_zipped(list(document), row) for row in zip(*lists, strict=True)]
    if parts and all(isinstance(part, dict) for part in parts):
        if all(key.isdigit() for key in document):
            return parts
        index = dict.fromkeys(key for part in parts for key in part)
        if all(key.isdigit() for key in index):
            return [{name: part.get(key) for name, part in document.items()} for key in index]
    return [document]


def _is_list(value: Any) -> bool:
    return isinstance(value, list)


def _zipped(names: list[str], values: Any) -> Row:
    if len(values) != len(names):
        raise unreadable_file(f"A row has {len(values)} values for {len(names)} columns.")
    return dict(zip(names, values, strict=True))


def _check_nesting(
    cells: list[Any], name: str, start: int, limits: ReadLimits, allowed: bool
) -> None:
    limits.check("max_json_depth", nesting_depth(cells) + 1, f"{shown(name)} is nested too deeply")
    if not allowed:
        index = next(i for i, cell in enumerate(cells) if isinstance(cell, dict | list))
        raise InvalidInputError(
            "nested_value",
            f"Row {start + index + 1} has {shown(cells[index])} for {shown(name)}. "
            "Flatten it into fields that each hold a number, text, a boolean or null.",
        )


def _series(cells: list[Any], kinds: set[type]) -> pl.Series:
    if kinds == {float}:
        return pl.Series(cells, dtype=pl.Float64)
    if kinds == {int} and max(map(abs, filter(None, cells)), default=0) < 2**63:
        return pl.Series(cells, dtype=pl.Int64).cast(pl.String)
    return pl.Series(cells if kinds <= {str} else list(map(_text, cells)), dtype=pl.String)


def _text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return number_text(cell)
    return str(cell) if type(cell) is int else json.dumps(cell, ensure_ascii=False)
