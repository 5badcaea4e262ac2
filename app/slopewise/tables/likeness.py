"""Whether a stored table already is what a model would make of its original."""

from collections.abc import Collection

from slopewise.tables.cells import cell_reader, name_matcher
from slopewise.tables.info import TableInfo
from slopewise.tables.parquet import ParquetTable
from slopewise.tables.schema import KnownRule, ReadAs, Rule, Schema

# These record what a file held, and change how no value of another file is read.
_OBSERVATIONS = {"stray", "not_totals"}
_MOST_LEVELS_CHECKED = 50_000


def is_typed_alike(stored: TableInfo, like: Schema, names: Collection[str]) -> bool:
    """In the columns `names`, and no in any doubt. The levels are left to `is_spelt_alike`."""
    own = {rule.name: rule for rule in stored.schema.columns}
    wanted = {rule.name: rule for rule in like.columns}
    return (
        _is_laid_out_alike(stored.schema.read_as, like.read_as)
        and not name_matcher(wanted)(own)
        and all(name in own and _reads_alike(own[name], wanted.get(name)) for name in names)
    )


def is_spelt_alike(table: ParquetTable, like: Schema, names: Collection[str]) -> bool:
    """Whether the model would take no level for another, as it takes `PARIS` for `Paris`."""
    distinct = {column.name: column.distinct for column in table.columns}
    for rule in like.columns:
        if isinstance(rule, KnownRule) and rule.type == "category" and rule.name in names:
            if distinct[rule.name] > _MOST_LEVELS_CHECKED:
                return False
            read = cell_reader(dict(rule))
            if any(read(level) != level for level in table.levels(rule.name)):
                return False
    return True


def _is_laid_out_alike(own: ReadAs, trained: ReadAs) -> bool:
    """A model's names and habits settle what a file leaves open, such as its header and footer."""
    return (
        own.header is not False
        and not (own.skip_rows or own.skip_footer)
        and own.sheet in (None, trained.sheet)
        and own.encoding in (None, "utf-8", trained.encoding)
        and (trained.quoting is not False or own.quoting is not True)
    )


def _reads_alike(own: Rule, wanted: Rule | None) -> bool:
    if wanted is None:  # A column that the model does not know is read by its own rule.
        return True
    fields = Rule.model_fields.keys() - _OBSERVATIONS
    return not own.stray and all(getattr(own, name) == getattr(wanted, name) for name in fields)
