"""Seeded random tables in random dialects, whole and damaged."""

import csv
import gzip
import io
import json
import random
from datetime import datetime, timedelta

import polars as pl
import pytest

from slopewise.errors import SlopewiseError
from slopewise.tables.formats import delimited
from tests.tables.files import parquet, workbook

WORDS = ["red", "New York", "a,b", "x;y", 'say "hi"', "two\nlines", "Zoë", "it's", "p|q", "#1 fan"]
MAKERS = {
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
    lines = [json.dumps(row, default=str) for row in rows]
    return draw.choice(
        [
            *[lambda: random_csv(rows, draw)] * 6,
            lambda: workbook(data=[list(rows[0]), *(list(row.values()) for row in rows)]),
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


SEEDS = [range(100), pytest.param(range(100, 1500), marks=pytest.mark.extended)]


@pytest.mark.parametrize("seeds", SEEDS)
def test_random_tables_read_back_unchanged(upload, monkeypatch, seeds):
    for seed in seeds:
        draw = random.Random(seed)
        # Small chunks put the cuts between the two CSV readers everywhere.
        monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", draw.choice([150, 10**6]))
        rows = random_table(draw)
        table = upload(random_file(rows, draw))
        expected = json.dumps(rows, default=lambda day: day.isoformat() + "Z")
        assert table.rows == json.loads(expected), seed
        assert set(table.codes) <= {"rows_left_out"}, seed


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
            refusals.append((seed, error.detail, content.startswith((b"PK", b"PAR1", b"\x1f\x8b"))))
    assert 0 < len(refusals) < len(seeds)
    # Only a packed file may be refused in a library's words; text gets a cause of its own.
    assert [seed for seed, detail, packed in refusals if "damaged" in detail and not packed] == []
