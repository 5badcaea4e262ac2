"""Choose each column's rule from a sample of its cells."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations, islice, pairwise

from slopewise.documents import Finding
from slopewise.engine.data.table import EXACT_INTEGERS, ColumnType
from slopewise.errors import InvalidInputError, did_you_mean
from slopewise.tables.cells import TRUTHS, are_truths, parse_number, split_amount
from slopewise.tables.clocks import (
    are_clocks,
    clock_of,
    duration_kind,
    have_time_units,
    minutes_doubt,
)
from slopewise.tables.conventions import (
    Conventions,
    likely_day_first,
    proven_day_first,
    proven_decimal,
)
from slopewise.tables.evidence import (
    DATES,
    FEW_VALUES,
    FRACTIONS,
    NUMBERS,
    Evidence,
    Kind,
    Sample,
    plain_example,
)
from slopewise.tables.options import ReadOptions
from slopewise.tables.periods import are_periods, are_scattered, may_be_in_digits, period_kind
from slopewise.tables.schema import ReadAs, Rule, Schema
from slopewise.tables.suffixes import are_abbreviated, shared_unit
from slopewise.tables.zones import offset_text
from slopewise.wording import listed, shown

_LONG_WHOLE = re.compile(r"[0-9]{16,100}")
_WHOLE = re.compile(r"-?[0-9]+(?:\.0)?")
# In steps from one float to the next. A whole column lies closer together than its sample.
_SAFE_SPACING = 100
_TWO_CAPITALS = re.compile(r"[A-Z]{2}")
_REGIONS = frozenset({"EU", "EMEA", "APAC", "APJ", "LATAM"})


@dataclass(frozen=True)
class Typing:
    """The rules for a table's columns, and the doubts that remain."""

    rules: tuple[Rule, ...]
    findings: tuple[Finding, ...] = ()


def infer_rules(
    samples: Mapping[str, Sample],
    options: ReadOptions,
    read_as: ReadAs,
    keys: Collection[str],
    zones: Mapping[str, str],
) -> Typing:
    """`keys` are the columns whose whole numbers name things, and do not measure them.

    `zones` are the time zones that the file names, by column.
    """
    _check_names(options, samples)
    # Columns of plain numbers all come to the same rule, so a wide table works it out once.
    examples = {
        name: example
        for name, sample in samples.items()
        if not (options.missing or name in options.types or name in keys)
        and not any(map(may_be_in_digits, islice(sample, 3)))
        and (example := plain_example(sample))
    }
    rows: dict[str, float] = defaultdict(float)
    for name, example in examples.items():
        rows[example] += sum(samples[name].values())
    plain = {cell: _Column.of("", {cell: rows[cell]}, options, False) for cell in rows}
    others = {
        name: _Column.of(name, sample, options, name in keys, zones.get(name))
        for name, sample in samples.items()
        if name not in examples
    }
    columns = [*plain.values(), *others.values()]
    numbers = [column.evidence for column in columns if column.natural == "number"]
    dates = [column.evidence for column in columns if column.type == "datetime"]
    conventions = Conventions(options, read_as.delimiter, proven_decimal(numbers), _order(dates))
    shared = {cell: column.rule(conventions) for cell, column in plain.items()}
    own = {name: column.rule(conventions) for name, column in others.items()}
    return Typing(
        tuple(
            shared[examples[name]].model_copy(update={"name": name})
            if name in examples
            else own[name]
            for name in samples
        ),
        tuple(found for name in own for found in others[name].doubts(conventions, own[name])),
    )


def adapt_rules(
    like: Schema, samples: Mapping[str, Sample], options: ReadOptions, read_as: ReadAs
) -> Typing:
    """A model's rules for another file. Other conventions that the file proves are followed."""
    rules = [rule for rule in like.columns if rule.name in samples]
    evidence = {
        rule.name: Evidence(samples[rule.name], (), rule.unit, rule.abbreviated) for rule in rules
    }
    file_decimal = proven_decimal([evidence[rule.name] for rule in rules if rule.decimal])
    if file_decimal is None and read_as.delimiter == "," and like.read_as.delimiter != ",":
        file_decimal = "."
    file_order = _order([evidence[rule.name] for rule in rules if rule.type == "datetime"])
    adapted = []
    for rule in rules:
        changes: dict[str, object] = {"missing": (*rule.missing, *options.missing)}
        if rule.decimal:
            own = proven_decimal([evidence[rule.name]])
            # A training file that mixed both marks says nothing about the file as a whole.
            others = file_decimal if rule.decimal == like.read_as.decimal else None
            changes["decimal"] = options.decimal or own or others or rule.decimal
        if rule.type == "datetime":
            orders = (
                options.day_first,
                proven_day_first([evidence[rule.name]]),
                rule.day_first,
                likely_day_first(evidence[rule.name]),
                file_order,
            )
            changes["day_first"] = next((order for order in orders if order is not None), None)
            changes["latest_year"] = options.latest_year or rule.latest_year
        adapted.append(rule.model_copy(update=changes))
    return Typing(tuple(adapted))


def _order(dates: Collection[Evidence]) -> bool | None:
    """Whether a file's days come first, if the columns that can tell agree."""
    if (proven := proven_day_first(dates)) is not None:
        return proven
    orders = set(map(likely_day_first, dates)) - {None}
    return orders.pop() if len(orders) == 1 else None


def _check_names(options: ReadOptions, names: Mapping[str, Sample]) -> None:
    for name in options.types.keys() - names.keys():
        hint = did_you_mean(name, names) or f" The columns are {listed(list(names))}."
        raise InvalidInputError(
            "unknown_column", f"The option `types` names {shown(name)}, which is no column.{hint}"
        )


@dataclass(frozen=True)
class _Column:
    name: str
    evidence: Evidence
    unit: str
    abbreviated: bool
    periods: bool
    natural: ColumnType
    forced: ColumnType | None
    is_key: bool
    zone: str | None

    @classmethod
    def of(
        cls, name: str, sample: Sample, options: ReadOptions, is_key: bool, zone: str | None = None
    ) -> "_Column":
        evidence = Evidence(sample, options.missing)
        forced, unit, abbreviated = options.types.get(name), "", False
        if forced == "datetime":
            periods = any(map(period_kind, evidence.cells(*evidence.others())))
        else:
            periods = not forced and are_periods(evidence)
        if periods or have_time_units(evidence):
            recognise = period_kind if periods else duration_kind
            evidence = Evidence(sample, options.missing, recognise=recognise)
        elif (abbreviated := are_abbreviated(evidence)) or (unit := shared_unit(evidence)):
            evidence = Evidence(sample, options.missing, unit, abbreviated)
        natural = _natural_type(evidence)
        is_key = (
            is_key and natural == "number" and all(map(_WHOLE.fullmatch, evidence.cells(*NUMBERS)))
        )
        return cls(name, evidence, unit, abbreviated, periods, natural, forced, is_key, zone)

    @property
    def type(self) -> ColumnType:
        return self.forced or ("category" if self.is_key else self.natural)

    def rule(self, conventions: Conventions) -> Rule:
        numeric = self.type == "number" or (self.type != "boolean" and self.natural == "number")
        decimal = conventions.decimal_of(self.evidence)[0] if numeric else None
        if decimal and self.type == "category" and _differ_only_as_text(self.evidence, decimal):
            decimal = None
        return Rule(
            name=self.name,
            type=self.type,
            decimal=decimal,
            unit=self.unit if self.type == "number" else "",
            abbreviated=self.abbreviated and self.type == "number",
            percent="written" if self.type == "number" and _is_in_percent(self.evidence) else None,
            day_first=conventions.day_first_of(self.evidence)[0]
            if self.type == "datetime"
            else None,
            latest_year=conventions.latest_year_of(self.evidence)
            if self.type == "datetime"
            else None,
            periods=self.periods and self.type == "datetime",
            clock=clock_of(self.evidence) if self.type == "number" else None,
            **conventions.time_zone_of(self.evidence, self.zone) if self.type == "datetime" else {},
            widened=False,
            respelled=True,
            missing=conventions.options.missing,
            not_missing=_markers_that_are_levels(self.evidence) if self.type == "category" else (),
        )

    def doubts(self, conventions: Conventions, rule: Rule) -> list[Finding]:
        doubts: dict[str, str | None] = {}
        if self.type == "number":
            doubts["ambiguous_number"] = conventions.number_doubt(self.evidence)
            doubts["ambiguous_duration"] = minutes_doubt(self.evidence)
            doubts["mixed_units"] = _mixed_symbols(self.evidence)
            doubts["unit_removed"] = self.unit and (
                f"was read as numbers, without the unit {shown(self.unit)}. "
                "To keep it as text, make it a category with the option `types`."
            )
            if self.abbreviated:
                doubts["abbreviated_numbers"] = (
                    "was read as numbers, with k for thousands, M for millions and B for billions. "
                    "To keep it as text, make it a category with the option `types`."
                )
        elif self.type == "datetime":
            doubts["ambiguous_date"] = conventions.date_doubt(self.evidence)
            doubts["ambiguous_year"] = conventions.century_doubt(self.evidence)
            doubts["ambiguous_time_zone"] = None if self.zone else conventions.zone_doubt(rule)
        elif self.is_key and not self.forced:
            doubts["numbers_as_levels"] = (
                "holds whole numbers that seem to name things, so each is a level with an effect "
                "of its own. If they are amounts, make it a number with the option `types`."
            )
        elif self.type == "category" and not self.forced:
            doubts["mixed_column"] = _mixture(self.evidence)
        as_text: tuple[dict[str, object]] = ({"types": {self.name: "category"}},)
        is_numeric = self.evidence.weight(*NUMBERS) >= self.evidence.weight(*DATES)
        remedies: dict[str, tuple[dict[str, object], ...]] = {
            "ambiguous_number": ({"decimal": "."}, {"decimal": ","}),
            "ambiguous_date": ({"day_first": True}, {"day_first": False}),
            "ambiguous_time_zone": tuple({"time_zone": offset_text(n)} for n in rule.offsets),
            "numbers_as_levels": ({"types": {self.name: "number"}},),
            "unit_removed": as_text,
            "abbreviated_numbers": as_text,
            "mixed_column": ({"types": {self.name: "number" if is_numeric else "datetime"}},),
        }
        return [
            Finding(
                code=code,
                message=f"The column {shown(self.name)} {doubt}",
                columns=(self.name,),
                remedies=remedies.get(code, ()),
            )
            for code, doubt in doubts.items()
            if doubt
        ]


def _natural_type(evidence: Evidence) -> ColumnType:
    if evidence.others() == [Kind.TRUTH] or _are_truths(evidence):
        return "boolean"
    if are_clocks(evidence) and _is_mostly(evidence, (Kind.CLOCK, *NUMBERS)):
        return "number"
    if _is_mostly(evidence, NUMBERS):
        has_codes = evidence.cells(Kind.PADDED) or _are_long_codes(evidence)
        return "category" if has_codes and not evidence.cells(*FRACTIONS) else "number"
    is_dated = _is_mostly(evidence, DATES) and not are_scattered(evidence)
    return "datetime" if is_dated else "category"


def _are_truths(evidence: Evidence) -> bool:
    """PostgreSQL's `t` and `f`, or the `yes`, `no`, `1` and `0` of two exports end to end."""
    cells = evidence.cells(*evidence.others())
    if len(cells) > FEW_VALUES or not TRUTHS.keys() >= (words := set(map(str.casefold, cells))):
        return False
    pairs = [pair for pair in combinations(words, 2) if are_truths(pair)]
    return words == {"t", "f"} or (len(pairs) > 1 and not words.isdisjoint(("yes", "true")))


def _is_mostly(evidence: Evidence, kinds: tuple[Kind, ...]) -> bool:
    """Whether the other cells are stray text, and not levels such as `3+` beside 0, 1 and 2."""
    others = evidence.others(*kinds)
    values, strays = evidence.weight(*kinds), evidence.weight(*others)
    if not values:
        return False
    share, distinct = strays / (values + strays), len(evidence.cells(*kinds))
    if distinct > FEW_VALUES or distinct >= max(3, 0.7 * values):
        return share <= 0.1 or (share < 0.5 and len(evidence.cells(*others)) <= 5)
    return share <= 0.02 or (strays <= 1 and share <= 0.1)


def _are_long_codes(evidence: Evidence) -> bool:
    """Whether whole numbers lie so close, for their size, that floats would run them together."""
    digits = filter(_LONG_WHOLE.fullmatch, evidence.cells(Kind.WHOLE, Kind.STORED))
    long = sorted(number for number in map(int, digits) if number > EXACT_INTEGERS)
    return any(b - a < _SAFE_SPACING * math.ulp(b) for a, b in pairwise(long))


def _differ_only_as_text(evidence: Evidence, decimal: str) -> bool:
    """Whether two cells are one fraction, as the versions `3.1` and `3.10` are."""
    numbers = [parse_number(text, decimal) for text in evidence.cells(*FRACTIONS)]
    fractions = [number for number in numbers if number and not number.is_integer()]
    return len(set(fractions)) < len(fractions)


def _is_in_percent(evidence: Evidence) -> bool:
    numbers = evidence.cells(*NUMBERS)
    return 2 * sum("%" in text for text in numbers) > len(numbers)


def _markers_that_are_levels(evidence: Evidence) -> tuple[str, ...]:
    levels = evidence.cells(Kind.WORD)
    codes = sum(bool(_TWO_CAPITALS.fullmatch(level)) for level in levels)
    is_code = 2 * codes > len(levels) or not _REGIONS.isdisjoint(levels)
    is_level = {"NA": is_code, "-": "+" in levels}
    return tuple(marker for marker in is_level if is_level[marker])


def _mixed_symbols(evidence: Evidence) -> str | None:
    """`$12` beside `€12`, or `12%` beside `0.12`, are not on one scale."""
    examples = {}
    for text in evidence.cells(*NUMBERS):
        amount = None if text[0].isdigit() and text[-1].isdigit() else split_amount(text)
        if text.strip("0.,"):
            examples[amount["before"] or amount["after"] if amount else ""] = text
    if "%" not in examples:
        examples.pop("", None)
    if len(examples) < 2:
        return None
    return (
        f"mixes values such as {listed(list(examples.values()))}. Their symbols were ignored, "
        "so convert them to one unit if they differ in scale."
    )


def _mixture(evidence: Evidence) -> str | None:
    """Why a column that looks like numbers or dates is a category."""
    for kinds, kind in ((NUMBERS, "number"), (DATES, "datetime")):
        values, others = evidence.cells(*kinds), evidence.others(*kinds)
        if len(values) <= FEW_VALUES or evidence.weight(*kinds) < evidence.weight(*others):
            continue
        padded = evidence.cells(Kind.PADDED)
        is_slip = len(padded) == 1 and len(set(map(len, values))) > 1
        if causes := evidence.cells(*others) or (padded if is_slip else []):
            return (
                f"is mostly {kind}s, but was read as a category because of values such as "
                f"{listed(causes[:3])}. To change that, make it a {kind} "
                "with the option `types`."
            )
    return None
