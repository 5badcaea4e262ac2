"""An uploaded file in, a typed Parquet file and its profile out."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from slopewise.documents import Finding
from slopewise.errors import InvalidInputError
from slopewise.tables.columns import ColumnReader, Typed, type_block
from slopewise.tables.evidence import Sample
from slopewise.tables.findings import (
    MOST_EXAMPLES,
    Strays,
    column_findings,
    quoting_findings,
    unused_options,
)
from slopewise.tables.formats.footer import TOTAL_LABEL
from slopewise.tables.formats.opening import open_source
from slopewise.tables.formats.source import Notes, Reading, Source, place, read_ahead
from slopewise.tables.inference import Typing, adapt_rules, infer_rules
from slopewise.tables.info import TableInfo
from slopewise.tables.keys import is_repeating_key
from slopewise.tables.options import ReadLimits, ReadOptions
from slopewise.tables.parquet import write_table
from slopewise.tables.rows import missing_columns, near_misses
from slopewise.tables.sampling import Sampler, sample_block
from slopewise.tables.schema import ReadAs, Rule, Schema
from slopewise.tables.summaries import Summary, add_block
from slopewise.tables.wording import EXPECTED
from slopewise.wording import listed, shown

_MOST_PASSES = 3


def ingest(
    original: Path,
    parquet: Path,
    options: ReadOptions | None = None,
    limits: ReadLimits | None = None,
    like: Schema | None = None,
    needed: Collection[str] = (),
    target: str | None = None,
) -> TableInfo:
    """Type the table in `original`, write it to `parquet`, and describe it.

    With `like`, the file is read by a model's schema. It must then hold the `needed` columns, and
    only those are kept; if none is named, all that the schema knows are. `target` is the column
    that a file with no header may lack.

    A refusal is a SlopewiseError, after which `parquet` holds nothing of use.
    """
    reading = Reading(original, options or ReadOptions(), limits or ReadLimits(), like, target)
    source = open_source(reading)
    source = replace(source, names=reading.as_known(source.names))
    names = _known_names(source, like, needed) if like else source.names
    # Rules chosen from the first block nearly always hold, so one pass is the usual cost.
    samples: dict[str, Sample] = {}
    for _ in range(_MOST_PASSES):
        attempt = _Pass(reading, source, names, samples)
        attempt.write(parquet)
        samples = {n: {**samples.get(n, {}), **s} for n, s in attempt.samples().items()}
        typing = attempt.typing if samples == attempt.evidence else attempt.choose(samples)
        if typing.rules == attempt.rules:
            break
    else:  # The evidence sits on a threshold, so the findings must be those of the rules used.
        typing = attempt.typing
    if like:
        attempt.refuse_unreadable_columns()
    return attempt.describe(reading.options, typing.findings)


class Like(NamedTuple):
    """A model that a file is read like, in order to train its next version."""

    schema: Schema
    inputs: tuple[str, ...]
    force: bool
    """Whether to go on though an input looks renamed."""


def ingest_as_json(
    original: Path, parquet: Path, options: ReadOptions, limits: ReadLimits, like: Like | None
) -> dict[str, Any]:
    """As it is stored. Plain data passes between processes several times faster than documents."""
    info = ingest(original, parquet, options, limits, like and like.schema)
    if like:
        reading = Reading(original, options, limits, like.schema)
        source = open_source(reading)
        found = _other_columns(like, reading.as_known(source.names), source.unnamed)
        info = info.model_copy(update={"findings": (*found, *info.findings)})
    return info.model_dump(mode="json")


def _other_columns(like: Like, names: Sequence[str], unnamed: Collection[str]) -> Iterator[Finding]:
    """Reports the columns that came or went. If both did, one was probably renamed."""
    known, given = {rule.name for rule in like.schema.columns}, set(names)
    new = [name for name in names if name not in known and name not in unnamed]
    lost = [name for name in like.inputs if name not in given]
    if lost and new and not like.force:
        raise InvalidInputError(
            "columns_differ",
            f"The model reads {listed(lost)}, and this file has {listed(new)} instead. Columns "
            "match by name, so spell them as in training, or go on without them with `force`.",
        )
    if lost:
        message = f"The model reads {listed(lost)}, which this file lacks."
        yield Finding(code="columns_differ", message=message, columns=tuple(lost))
    if new:
        message = (
            f"The model's training file had no {listed(new)}, so this dataset has none. To train "
            "on a new column, upload the file without `like`."
        )
        yield Finding(code="columns_differ", message=message, columns=tuple(new))


def _known_names(source: Source, like: Schema, needed: Collection[str]) -> list[str]:
    known = [rule.name for rule in like.columns]
    absent = near_misses(needed or known, source.names, known)
    if absent and (needed or len(absent) == len(known)):
        raise missing_columns(absent, source.names)
    return [name for name in needed or known if name not in absent]


class _Pass:
    """One pass over a file, under the rules that `known` samples or the first block call for."""

    def __init__(
        self, reading: Reading, source: Source, names: Sequence[str], known: Mapping[str, Sample]
    ) -> None:
        self._reading, self._source, self._notes = reading, source, Notes()
        self._samplers = {name: Sampler(len(names)) for name in names}
        self._positions = {name: position for position, name in enumerate(source.names)}
        blocks = map(self._sampled, read_ahead(source.blocks(source.block_rows, self._notes)))
        first = next(blocks)
        self._keys = {
            name
            for name, cells in zip(source.names, first.get_columns(), strict=False)
            if source.declared.get(name) == "levels" or is_repeating_key(name, cells)
        }
        self._blocks = chain(iter([first]), blocks)  # `iter` lets go of the list.
        self.evidence = known or self.samples()
        self.typing = self.choose(self.evidence)
        self.rules = self.typing.rules
        self._readers = [ColumnReader(rule) for rule in self.rules]
        self._summaries = [Summary(rule, len(names)) for rule in self.rules]
        self._strays = {name: Strays() for name in names}
        self._rows = 0

    def choose(self, samples: Mapping[str, Sample]) -> Typing:
        like, options, read_as = self._reading.like, self._reading.options, self._source.read_as
        if like:
            return adapt_rules(like, samples, options, read_as)
        return infer_rules(samples, options, read_as, self._keys, self._source.zones)

    def samples(self) -> dict[str, Sample]:
        return {name: sampler.sample for name, sampler in self._samplers.items()}

    def write(self, parquet: Path) -> None:
        write_table(parquet, self.rules, self._typed_blocks())

    def _sampled(self, block: pl.DataFrame) -> pl.DataFrame:
        sample_block({self._positions[name]: s for name, s in self._samplers.items()}, block)
        return block

    def _typed_blocks(self) -> Iterator[list[Typed]]:
        for block in self._blocks:
            columns = block.get_columns()
            cells = [columns[self._positions[rule.name]] for rule in self.rules]
            group = type_block(cells, self._readers)
            add_block(self._summaries, group)
            for summary, column, typed in zip(self._summaries, cells, group, strict=True):
                if not typed.noted:  # Stray cells are among those noted.
                    continue
                self._samplers[summary.rule.name].add_counts(typed.noted)
                strays = self._strays[summary.rule.name]
                strays.count += len(typed.stray_rows)
                strays.examples += [
                    f"{shown(column[row])} in {place(block, row, self._rows)}"
                    for row in typed.stray_rows[: MOST_EXAMPLES - len(strays.examples)].tolist()
                ]
            self._rows += block.height
            yield group

    def refuse_unreadable_columns(self) -> None:
        """By a model's schema, a column that is mostly stray text is not the model's column."""
        for summary in self._summaries:
            rule, strays = summary.rule, self._strays[summary.rule.name]
            if strays.count > summary.present and not rule.stray:
                raise InvalidInputError(
                    "invalid_value",
                    f"The model needs {EXPECTED[rule.type]} for {shown(rule.name)}, but the data "
                    f"has {', '.join(strays.examples)}. Correct that column.",
                )

    def describe(self, options: ReadOptions, doubts: Sequence[Finding]) -> TableInfo:
        source = self._source
        kept = [s for s in self._summaries if s.present or s.rule.name not in source.unnamed]
        if not kept:
            raise InvalidInputError("no_rows", "The file has no values. Send a table with data.")
        met = {marker for reader in self._readers for marker in reader.markers_met()}
        for finding in chain(
            unused_options(options, source.read_as, met),
            quoting_findings(kept),
            doubts,
            *(column_findings(s, self._strays[s.rule.name], options) for s in kept),
        ):
            self._notes.keep(finding)
        rules = tuple(self._learnt(summary) for summary in kept)
        return TableInfo(
            rows=self._rows,
            group_rows=source.block_rows,
            columns=tuple(s.profile(with_codes=s.rule.name not in options.types) for s in kept),
            findings=(*source.findings, *self._notes.summary()),
            options=options,
            table_schema=Schema(read_as=self._read_as(options, rules), columns=rules),
        )

    def _learnt(self, summary: Summary) -> Rule:
        """The rule, with what a model must know of this file to read others alike."""
        rule = summary.rule
        totals = tuple(filter(TOTAL_LABEL.fullmatch, summary.levels))
        declared = self._source.declared.get(rule.name) if rule.type == "number" else None
        learnt = {
            "percent": rule.percent or ("stored" if declared == "percent" else None),
            "clock": rule.clock or ("hours" if declared == "duration" else None),
            "single": declared == "single" and not rule.widened,
            "stray": self._strays[rule.name].count > 0,
            "not_totals": totals,
        }
        return rule.model_copy(update=learnt) if learnt.items() - vars(rule).items() else rule

    def _read_as(self, options: ReadOptions, rules: Sequence[Rule]) -> ReadAs:
        marks = Counter(rule.decimal for rule in rules if rule.decimal)
        orders = Counter(rule.day_first for rule in rules if rule.day_first is not None)
        decisions = {
            "skip_footer": self._notes.footer_rows,
            "decimal": max(marks, key=marks.__getitem__, default=None),
            "day_first": max(orders, key=orders.__getitem__, default=None),
            "latest_year": next(filter(None, (rule.latest_year for rule in rules)), None),
            "time_zone": next(filter(None, (rule.time_zone for rule in rules)), None),
            "missing": options.missing,
            "types": options.types,
        }
        return self._source.read_as.model_copy(update=decisions)
