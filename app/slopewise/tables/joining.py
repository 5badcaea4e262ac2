"""Stored tables end to end, as one. Columns match by name.

Each part gives the values that it was stored with, whatever conventions its file followed. The
whole keeps the parts' rules, so that a model trained on it reads raw rows as theirs did.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from slopewise.documents import Finding
from slopewise.engine.data.table import EXACT_INTEGERS, ColumnType, Frame
from slopewise.errors import InvalidInputError, did_you_mean, nearest
from slopewise.tables.cells import TRUTHS, are_truths, level_of_number
from slopewise.tables.info import Profile, TableInfo
from slopewise.tables.ingest import ingest
from slopewise.tables.options import ReadLimits, ReadOptions
from slopewise.tables.overlap import refuse_jumps, repeated_rows
from slopewise.tables.parquet import ParquetTable
from slopewise.tables.schema import KnownRule, Rule
from slopewise.wording import listed, shown

_MOST_NAMES_COMPARED = 50


@dataclass(frozen=True)
class Part:
    label: str
    info: TableInfo
    original: Path
    parquet: Path

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        return {column.name: column for column in self.info.columns}

    @cached_property
    def rules(self) -> dict[str, Rule]:
        """Of the columns that have values. An empty one says nothing of its type."""
        filled = {name for name, column in self.profiles.items() if column.missing < self.info.rows}
        return {rule.name: rule for rule in self.info.schema.columns if rule.name in filled}

    @cached_property
    def guessed_dates(self) -> set[str]:
        """Columns that read as well with the day first as with the month. Another part may know."""
        doubts = (found for found in self.info.findings if found.code == "ambiguous_date")
        return {name for found in doubts for name in found.columns}


def join(
    parts: Sequence[Part],
    original: Path,
    parquet: Path,
    types: Mapping[str, ColumnType],
    limits: ReadLimits,
    force: bool = False,
) -> TableInfo:
    """Writes both files of a dataset, and scratch files beside the parts' own.

    With `force`, a column may look renamed or have changed its scale.
    """
    names = list(dict.fromkeys(name for part in parts for name in part.profiles))
    limits.check("max_columns", len(names), "Together, the datasets have too many columns")
    size = 8 * len(names) * sum(part.info.rows for part in parts)
    limits.check("max_unpacked_bytes", size, "Together, the datasets have too many bytes")
    for name in types.keys() - names:
        detail = f"The option `types` names {shown(name)}, which is no column."
        raise InvalidInputError("unknown_column", detail + did_you_mean(name, names))
    findings = list(_absent_columns(parts, names, force))
    carried = (f for part in parts for f in part.info.findings if f.code == "columns_differ")
    findings += {
        found.columns: found for found in carried if found.columns[0] not in names
    }.values()
    rules = {name: _joint_rule(parts, name, types.get(name)) for name in names}
    known = _knowing_truths(parts, rules)
    tables = [_conforming(part, known, limits) for part in parts]
    labels = [part.label for part in parts]
    if not force:
        refuse_jumps(labels, tables)
    _write(tables, list(rules.values()), original)
    schema = parts[0].info.schema.model_copy(update={"columns": tuple(rules.values())})
    info = ingest(original, parquet, limits=limits, like=schema)
    if [column.name for column in info.columns] != names:
        raise InvalidInputError("no_rows", "A column has no name and no values. Remove it.")
    sizes = [table.rows for table in tables]
    findings += repeated_rows(labels, sizes, ParquetTable(str(parquet), info))
    categories = {name: rule.type for name, rule in rules.items() if rule.type == "category"}
    return info.model_copy(
        update={
            "table_schema": schema,
            "options": ReadOptions(types=categories),
            "findings": (*findings, *info.findings),
        }
    )


def _absent_columns(parts: Sequence[Part], names: Sequence[str], force: bool) -> Iterator[Finding]:
    """A column may come or go. One that looks renamed would end up as two half-empty ones."""
    first = parts[0]
    for part in parts[1:]:
        lost = [name for name in first.profiles if name not in part.profiles]
        gained = [name for name in part.profiles if name not in first.profiles]
        if len(lost) == len(first.profiles):
            raise InvalidInputError(
                "columns_differ",
                f"{part.label} shares no column with {first.label}. Columns match by name, and "
                f"it has {listed(gained)} in place of {listed(lost)}.",
            )
        for name in () if force else lost[:_MOST_NAMES_COMPARED]:
            if twin := nearest(name, gained[:_MOST_NAMES_COMPARED]):
                raise InvalidInputError(
                    "columns_differ",
                    f"{first.label} has {shown(name)} where {part.label} has {shown(twin)}. "
                    "Columns match by name, so spell it alike in both. If they are two "
                    "columns, join them with `force`.",
                )
    if partial := [name for name in names if any(name not in part.profiles for part in parts)]:
        lacking = next(part for part in parts if partial[0] not in part.profiles)
        message = (
            f"Not every dataset has {listed(partial)}: {lacking.label} lacks {shown(partial[0])}. "
            "Their rows have missing values there."
        )
        yield Finding(code="columns_differ", message=message, columns=partial)


def _joint_rule(parts: Sequence[Part], name: str, asked: ColumnType | None) -> Rule:
    """The first part's type, unless a part holds these numbers to be codes."""
    surest_first = sorted(parts, key=lambda part: name in part.guessed_dates)
    rules = [part.rules[name] for part in surest_first if name in part.rules]
    rules = rules or [r for part in parts for r in part.info.schema.columns if r.name == name]
    are_codes = any(rule.type == "category" and rule.decimal for rule in rules)
    kind = asked or ("category" if are_codes else rules[0].type)
    alike = [rule for rule in rules if rule.type == kind]
    if not alike:
        decimal = rules[0].decimal or ("." if kind == "number" else None)
        return Rule(name=name, type=kind, decimal=decimal, missing=rules[0].missing)
    joint = reduce(_merged, alike)
    return joint.model_copy(update={"time_zone": _joint_zone(parts, name) if joint.local else None})


def _joint_zone(parts: Sequence[Part], name: str) -> str | None:
    """The one time zone of the parts that have offsets. One that guessed gives way to the rest."""
    zones: dict[bool, set[str | None]] = {False: set(), True: set()}
    for part in parts:
        if (rule := part.rules.get(name)) and (rule.time_zone or rule.offsets):
            doubts = (found for found in part.info.findings if found.code == "ambiguous_time_zone")
            zones[any(name in found.columns for found in doubts)].add(rule.time_zone)
    surest = zones[False] or zones[True]
    return surest.pop() if len(surest) == 1 else None


def _merged(first: Rule, later: Rule) -> Rule:
    """What the first leaves open, a later one may settle. Lists of markers add up."""
    changes: dict[str, Any] = {}
    for field, value in later:
        own = getattr(first, field)
        if isinstance(value, tuple):
            changes[field] = tuple(dict.fromkeys([*own, *value]))
        elif field in ("abbreviated", "periods", "stray"):
            changes[field] = own or value
        elif own in (None, ""):
            changes[field] = value
    if first.type == "category" and not (first.decimal and later.decimal):
        changes["decimal"] = None  # Some levels are text, such as `007`.
    return first.model_copy(update=changes)


def _knowing_truths(parts: Sequence[Part], rules: Mapping[str, Rule]) -> dict[str, Rule]:
    """Where each part spells only yes and no, in its own way, all take the first's spelling."""
    known = dict(rules)
    for name, rule in rules.items():
        values = [(p.rules[name].type, _few_values(p, name)) for p in parts if name in p.rules]
        pairs = [few for kind, few in values if kind == rule.type and are_truths(few)]
        if pairs and all(few and TRUTHS.keys() >= set(map(str.casefold, few)) for _, few in values):
            known[name] = KnownRule(**dict(rule), levels=pairs[0])
    return known


def _few_values(part: Part, name: str) -> tuple[str, ...]:
    """The column's values as text, if it has at most two."""
    column = part.profiles[name]
    if column.distinct > 2:
        return ()
    ends = {level_of_number(end) for end in (column.min, column.max) if end is not None}
    return tuple(sorted(ends or (level.value for level in column.top)))


def _is_respelt(part: Part, joint: Rule) -> bool:
    if not isinstance(joint, KnownRule) or joint.name not in part.rules:
        return False
    return not set(_few_values(part, joint.name)) <= set(joint.levels)


def _conforming(part: Part, rules: Mapping[str, Rule], limits: ReadLimits) -> ParquetTable:
    """The part as stored or, if its values would mean something else, read by the joint rules."""
    differing = {name for name, rule in part.rules.items() if _differs(rule, rules[name])}
    guessed = part.guessed_dates & part.rules.keys()
    differing |= {name for name in guessed if part.rules[name].day_first != rules[name].day_first}
    differing |= {name for name, rule in rules.items() if _is_respelt(part, rule)}
    if not differing:
        return ParquetTable(str(part.parquet), part.info)
    own = part.info.schema
    lenient = {name: rules[name].model_copy(update={"stray": True}) for name in differing}
    like = own.model_copy(update={"columns": [lenient.get(r.name, r) for r in own.columns]})
    again = part.parquet.with_suffix(".again")
    info = ingest(part.original, again, part.info.options, limits, like)
    for column in info.columns:
        before, rule = part.profiles[column.name], rules[column.name]
        if column.missing > before.missing:
            raise InvalidInputError(
                "columns_differ",
                f"{shown(column.name)} is a {rule.type}{rule.unit and f' in {rule.unit}'} in "
                f"another dataset, but {column.missing - before.missing:,} of its values in "
                f"{part.label} are not. Correct them, or set its type in `options.types`.",
            )
    return ParquetTable(str(again), info)


def _differs(own: Rule, joint: Rule) -> bool:
    fields = "type", "unit", "percent", "clock", "local", "time_zone"
    return any(getattr(own, name) not in (getattr(joint, name), None, "") for name in fields)


def _write(tables: Sequence[ParquetTable], rules: Sequence[Rule], path: Path) -> None:
    """As an ordinary Parquet file, a group of rows at a time."""
    filled = [{c.name: c for c in t.columns if c.missing < t.rows} for t in tables]
    types = {
        rule.name: _stored_type(
            rule, [(t, f[rule.name]) for t, f in zip(tables, filled, strict=True) if rule.name in f]
        )
        for rule in rules
    }
    pieces: list[Path] = []
    for table, present in zip(tables, filled, strict=True):
        size = table.info.group_rows
        for start in range(0, table.rows, size):
            frame = table.read(list(present), start, min(start + size, table.rows))
            pieces.append(Path(table.location).with_suffix(f".{len(pieces)}"))
            columns = [_cells(frame, name, dtype).alias(name) for name, dtype in types.items()]
            pl.DataFrame(columns).write_parquet(pieces[-1], compression="lz4")
    with path.open("wb") as file:
        whole = pl.scan_parquet(pieces, glob=False, hive_partitioning=False)
        whole.sink_parquet(file, row_group_size=min(table.info.group_rows for table in tables))


def _stored_type(rule: Rule, columns: Sequence[tuple[ParquetTable, Profile]]) -> pl.DataType:
    if rule.type == "datetime":
        return pl.Datetime("us", None if rule.local else "UTC")
    if rule.type == "number":
        ends = [abs(end or 0) for _, column in columns for end in (column.min, column.max)]
        is_whole = all(c.whole for _, c in columns) and max(ends, default=0) < EXACT_INTEGERS
        return pl.Int64() if is_whole else pl.Float64()
    if rule.type == "boolean":
        return pl.Boolean()
    # As text, the level 1.234 would be over a thousand to a rule with a decimal comma.
    levels = (level for table, _ in columns for level in table.levels(rule.name))
    return pl.Float64() if rule.decimal == "," and all(map(_is_float, levels)) else pl.String()


def _is_float(level: str) -> bool:
    try:
        return level_of_number(float(level)) == level
    except (ValueError, OverflowError):
        return False


def _cells(frame: Frame, name: str, dtype: pl.DataType) -> pl.Series:
    if name not in frame.values:
        return pl.Series(dtype=dtype).clear(frame.rows)
    values = frame.values[name]
    if name in frame.levels:
        # The code for missing, -1, indexes the last entry.
        text = pl.Series([*frame.levels[name], None], dtype=pl.String).gather(values)
        return text == "true" if dtype == pl.Boolean else text.cast(dtype)
    if dtype == pl.Datetime:
        return pl.Series(np.round(values * 1e6), nan_to_null=True).cast(pl.Int64).cast(dtype)
    return pl.Series(values, nan_to_null=True).cast(dtype)
