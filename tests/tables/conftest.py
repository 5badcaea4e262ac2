from dataclasses import dataclass
from itertools import count

import pytest

from slopewise.tables.ingest import ingest
from slopewise.tables.options import ReadLimits, ReadOptions
from slopewise.tables.parquet import ParquetTable
from slopewise.tables.scoring import read_batches


@dataclass
class Stored:
    """An ingested table, seen as a user sees it."""

    table: ParquetTable

    @property
    def info(self):
        return self.table.info

    @property
    def rows(self):
        return self.table.records(0, self.table.rows)

    @property
    def types(self):
        return {column.name: column.type for column in self.info.columns}

    @property
    def codes(self):
        return [finding.code for finding in self.info.findings]

    def __getitem__(self, name):
        return [row[name] for row in self.rows]

    def profile(self, name):
        return next(column for column in self.info.columns if column.name == name)

    def message(self, code):
        return " ".join(finding.message for finding in self.info.findings if finding.code == code)


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes under a name that says nothing about the format."""
    numbers = count()

    def save(content):
        path = tmp_path / f"file-{next(numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def upload(saved):
    def store(content, limits=None, like=None, needed=(), target=None, **options):
        original = saved(content)
        parquet = original.with_suffix(".parquet")
        limits = ReadLimits(**limits or {})
        info = ingest(original, parquet, ReadOptions(**options), limits, like, needed, target)
        return Stored(ParquetTable(str(parquet), info))

    return store


@pytest.fixture
def score(saved):
    """The batches of a file, read as a model trained on `stored` would read it."""

    def read(stored, content, target=None, **options):
        names = [name for name in stored.types if name != target]
        schema = stored.info.schema
        path, options = saved(content), ReadOptions(**options)
        return list(read_batches(path, schema, names, target, options, optional=names))

    return read
