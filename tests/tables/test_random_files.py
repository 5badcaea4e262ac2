"""Seeded random tables in random dialects, whole and damaged."""

import csv
import gzip
import io
import json
import random
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl
import pytest

from slopewise.errors import SlopewiseError
from slopewise.tables.formats import delimited
from tests.tables.files import parquet
from tests.tables.workbooks import WRITERS

WORDS = ["red", "New York", "a,b", "x;y", 'say "hi"', "two\nlines", "Zoë", "it's", "p|q", "#1 fan"]


class Written(NamedTuple):
    """A cell that every format holds as text, and the value that it means."""

    text: str
    value: object


def duration(draw):
    seconds = draw.randrange(200_000)
    return Written(f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}", seconds)


def time_of_day(draw):
    time = datetime(2024, 1, 1, draw.randrange(24), draw.randrange(60))
    return Written(f"{time:%I:%M %p}", 3600 * time.hour + 60 * time.minute)


def local_time(draw):
    clock = datetime(2024, draw.randint(1, 12), 1, draw.randrange(24)).isoformat()
    return Written(clock + draw.choice(["+01:00", "+02:00", "-0330"]), clock)


MAKERS = {
    "duration": duration,
    "time": time_of_day,
    "local": local_time,
    "whole": lambda draw: draw.randint(-5000, 5000),
    "fraction": lambda draw: draw.randint(-(10**6), 10**6) + draw.choice([0.5, 0.25]),
    "word": lambda draw: draw.choice(WORDS),
    "code": lambda draw: f"0{draw.randint(10, 99)}",
    "truth": lambda draw: draw.random() < 0.5,
    "day": lambda draw: datetime(2024, draw.randint(1, 12), 13) + timedelta(draw.randint(0, 15)),
}


def random_table(draw):
    kinds = ["whole", *draw.choices(list(MAKERS), k=draw.randint(1, 5))]
    draw.shuffle(kinds)
    return [
        {
            f"{kind} {position}": None
            if row and kind != "whole" and draw.random() < 0.15
            else MAKERS[kind](draw)
            for position, kind in enumerate(kinds)
        }
        for row in range(draw.randint(3, 40))
    ]


def random_csv(rows, draw):
    delimiter, blank = draw.choice(",;\t|"), draw.choice(["", "", "NA", "null"])
    marks = str.maketrans(draw.choice([{}, {",": ".", ".": ","}]))
    number = draw.choice(["{}", "{:,}", "${:,}"])
    day = draw.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%d %b %Y"])

    def spelled(cell):
        if isinstance(cell, float):
            return number.format(cell).translate(marks)
        return cell.strftime(day) if isinstance(cell, datetime) else blank if cell is None else cell

    text = io.StringIO(newline="")
    quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    ending = draw.choice(["\n", "\r\n"])
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows(draw.choice([[], [], [["Report"], []]]))
    writer.writerows([list(rows[0]), *(map(spelled, row.values()) for row in rows)])
    content = text.getvalue().encode(draw.choice(["utf-8", "utf-8-sig", "utf-16"]))
    return gzip.compress(content) if draw.random() < 0.2 else content


def random_file(rows, draw):
    rows = [{name: getattr(cell, "text", cell) for name, cell in row.items()} for row in rows]
    lines = [json.dumps(row, default=str) for row in rows]
    return draw.choice(
        [
            *[lambda: random_csv(rows, draw)] * 6,
            *[lambda: draw.choice(WRITERS)([list(rows[0]), *(row.values() for row in rows)])] * 2,
            lambda: parquet(pl.DataFrame(rows)),
            lambda: "\n".join(lines).encode(),
            lambda: f"[{','.join(lines)}]".encode(),
        ]
    )()


def damaged(content, draw):
    content = bytearray(content)
    for _ in range(draw.choice([1, 1, 2, 10])):
        start = draw.randrange(len(content) + 1)
        patch = draw.choice(
            [b"", b'"', b"\n", b"\r", b",", b"\0", b"[", b"9" * 400, draw.randbytes(1)]
        )
        content[start : start + draw.choice([0, 1, len(patch), 50, 10**6])] = patch
    return bytes(content)


PACKED = (b"PK", b"PAR1", b"\x1f\x8b", b"\xd0\xcf")
SEEDS = [range(100), pytest.param(range(100, 1500), marks=pytest.mark.extended)]


@pytest.mark.parametrize("seeds", SEEDS)
def test_random_tables_read_back_unchanged(upload, monkeypatch, seeds):
    for seed in seeds:
        draw = random.Random(seed)
        # Small chunks put the cuts between the two CSV readers everywhere.
        monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", draw.choice([150, 10**6]))
        rows = random_table(draw)
        table = upload(random_file(rows, draw))
        meant = [{name: getattr(cell, "value", cell) for name, cell in r.items()} for r in rows]
        expected = json.dumps(meant, default=lambda day: day.isoformat() + "Z")
        assert table.rows == json.loads(expected), seed
        assert set(table.codes) <= {"rows_left_out", "ambiguous_time_zone"}, seed


def test_random_units_codes_and_stray_quotes_read_back(upload):
    for seed in range(30):
        draw = random.Random(seed)
        unit, code = draw.choice(["㎡", "℃", " kg", "万円", " λίτρα"]), draw.choice([-9999, 99_999])
        sizes = [*draw.sample(range(500), 20), code, code]
        notes = ['"open', *draw.choices(['"open', 'shut"', '"a" b', "plain, text"], k=21)]
        lines = [f"{size}{unit}\t{note}\n" for size, note in zip(sizes, notes, strict=True)]
        table = upload("size\tnote\n" + "".join(lines))
        assert (table["size"], table["note"]) == (sizes, notes), seed
        assert table.profile("size").codes == (code,), seed


@pytest.mark.parametrize("seeds", SEEDS)
def test_damaged_files_are_read_or_clearly_refused(upload, score, seeds):
    refusals = []
    for seed in seeds:
        draw = random.Random(seed)
        content = random_file(random_table(draw), draw)
        try:
            table = upload(damaged(content, draw))
            json.dumps([table.rows, table.info.model_dump(mode="json")], allow_nan=False)
            score(table, damaged(content, draw))
        except SlopewiseError as error:
            refusals.append((seed, error.detail, content.startswith(PACKED)))
    assert 0 < len(refusals) < len(seeds)
    # Only a packed file may be refused in a library's words; text gets a cause of its own.
    assert [seed for seed, detail, packed in refusals if "damaged" in detail and not packed] == []
