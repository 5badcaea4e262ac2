"""SQL that types a table's cells by the model's schema, however the table stores them.

A number or a datetime comes out as a float, and a level as text. NULL is missing. A cell that
cannot be read comes out as infinity, so that its row gets no prediction rather than a wrong one.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from string import ascii_lowercase

from slopewise.exports.sql.dialects import Dialect
from slopewise.exports.sql.layout import Lines, case, chunks, indented, lookup, separated, wrapped
from slopewise.tables import cells
from slopewise.tables.schema import KnownRule, Rule
from slopewise.tables.zones import transitions

BLANKS, LOOSE_BLANKS = "slopewise_blanks", "slopewise_loose_blanks"
_DIGITS = "'0123456789'"
_THREE_DIGITS = "[0-9][0-9][0-9]"
# What the service, but not the query, reads around an amount's digits and between them.
_AROUND_AMOUNTS = "USDEURGBPCHFJPYCNYINRAzłkrsp.+-\N{MINUS SIGN}\N{EN DASH}" + cells.CURRENCY_SIGNS
_WITHIN_AMOUNTS = "0123456789.'\N{RIGHT SINGLE QUOTATION MARK}\u00a0\u202f"
_FULL_WIDTH = 0xFEE0
# SQLite's parser gives up on deeper nesting.
_REPLACEMENTS_IN_A_STEP = 8
_CHANGES_IN_A_LINE = 16


def blank_lists(sql: Dialect) -> dict[str, Lines]:
    """The tables of words for missing that the readers refer to."""
    return {
        name: ["VALUES " + ", ".join(f"({sql.text(word)})" for word in sorted(words))]
        for name, words in ((BLANKS, cells.BLANKS), (LOOSE_BLANKS, cells.LOOSE_BLANKS))
    }


def is_numbered(rule: Rule, levels: Sequence[str]) -> bool:
    """Whether a column's levels are compared as floats, which is exact however they are spelt."""
    if rule.type == "category" and rule.decimal:
        with suppress(ValueError, OverflowError):
            return all(cells.level_of_number(float(level)) == level for level in levels)
    return rule.type == "boolean"


def level_literal(sql: Dialect, level: str, numbered: bool) -> str:
    if not numbered:
        return sql.text(level)
    return {"false": "0", "true": "1"}.get(level) or sql.number(float(level)).removesuffix(".0")


def read(sql: Dialect, cell: str, rule: Rule, levels: Sequence[str]) -> Lines:
    if rule.type == "boolean":
        return _boolean(sql, cell, rule)
    if rule.type == "datetime":
        return _datetime(sql, cell, rule)
    if rule.type == "number" or is_numbered(rule, levels):
        return _number(sql, cell, rule)
    return _level(sql, cell, rule, levels)


def _let(steps: Sequence[Sequence[str]], result: Lines, name: str = "step") -> Lines:
    """A value worked out in steps, each of which selects columns from the one before."""
    stages, source = [], ""
    for number, columns in enumerate(steps, 1):
        first, *rest = separated([[column] for column in columns])
        select = [f"{name}_{number} AS (SELECT {first}", *indented(rest)]
        # The limit stops the database from pasting a step into every place that names it.
        stages.append(wrapped("", select, f"{source} LIMIT 1 OFFSET 0)"))
        source = f" FROM {name}_{number}"
    body = wrapped("WITH ", separated(stages)) + wrapped("SELECT ", result, source)
    return ["(", *indented(body), ")"]


def _listed(sql: Dialect, words: Iterable[str]) -> str:
    return f"({', '.join(map(sql.text, words))})"


def _is_blank(sql: Dialect, rule: Rule) -> str:
    if rule.type == "category":
        test = f"t IN (SELECT * FROM {BLANKS})"
    else:
        test = f"lower(t) IN (SELECT * FROM {LOOSE_BLANKS})"
    if rule.not_missing:
        test += f" AND t NOT IN {_listed(sql, rule.not_missing)}"
    if rule.missing:
        test += f" OR t IN {_listed(sql, rule.missing)}"
    return f"t IS NULL OR {test}"


def _unreadable(sql: Dialect, rule: Rule) -> Lines:
    return ["NULL" if rule.stray and rule.type != "category" else sql.infinity]


def _truths(sql: Dialect) -> Iterator[tuple[str, Lines]]:
    for value, truth in enumerate(("false", "true")):
        words = [word for word, meaning in cells.TRUTHS.items() if meaning == truth]
        yield f"lower(t) IN {_listed(sql, words)}", [str(value)]


def _replaced(sql: Dialect, text: str, pairs: Iterable[tuple[str, str]]) -> str:
    for old, new in pairs:
        text = f"replace({text}, {sql.text(old)}, {sql.text(new)})"
    return text


def _boolean(sql: Dialect, cell: str, rule: Rule) -> Lines:
    branches = [(_is_blank(sql, rule), ["NULL"]), *_truths(sql)]
    return _let([[f"{sql.trimmed(cell)} AS t"]], case("", branches, _unreadable(sql, rule)))


def _number(sql: Dialect, cell: str, rule: Rule) -> Lines:
    point, group = (",", ".") if rule.decimal == "," else (".", ",")
    units = dict.fromkeys(filter(None, (rule.unit, unicodedata.normalize("NFKC", rule.unit))), "")
    bare = _replaced(sql, "t", units.items())
    last_letter = "substr(t, length(t))"
    if rule.abbreviated:
        has_magnitude = f"{last_letter} IN {_listed(sql, cells.MAGNITUDES)}"
        bare = f"CASE WHEN {has_magnitude} THEN substr(t, 1, length(t) - 1) ELSE t END"
    bare = f"replace(replace(replace({bare}, '$', ''), '(', '-'), ' ', '')"
    if rule.decimal == "," or rule.unit:  # No-break spaces group digits, and come before a unit.
        bare = f"replace(replace({bare}, '\u00a0', ''), '\u202f', '')"
    # The other mark separates thousands only where it can. Elsewhere it is a decimal mark too.
    could = sql.matches(f"n || '{point}'", f"*[0-9][{group}]{_THREE_DIGITS}[{point}]*")
    cannot = sql.matches("n", f"*[0-9]{_THREE_DIGITS}[{group}]*")
    grouped = f"{could} AND NOT {cannot} AND ltrim(n, '-') NOT LIKE '0%'"
    plain = f"CASE WHEN {grouped} THEN replace(n, '{group}', '') ELSE n END"
    steps = [
        [f"{sql.trimmed(cell)} AS t"],
        [f"t, trim({bare}, '{cells.CURRENCY_SIGNS}%)') AS n"],
        [f"t, replace({plain}, ',', '.') AS n"],
    ]
    numeral = sql.is_numeral("n")
    if rule.type == "category":  # The code 007 is not the level 7.
        numeral += f" AND NOT {sql.matches('t', '0[0-9]*')}"
    value = f"CAST(n AS {sql.real})"
    if rule.abbreviated:
        sizes = (f"WHEN '{letter}' THEN {size:.0f}" for letter, size in cells.MAGNITUDES.items())
        value += f" * CASE {last_letter} {' '.join(sizes)} ELSE 1 END"
    if rule.percent == "stored":
        value += " / CASE WHEN replace(t, '%', '') = t THEN 1 ELSE 100 END"
    accounting_zero = f"n = '-' AND trim(t, '{cells.CURRENCY_SIGNS} ') = '-'"
    branches = [(_is_blank(sql, rule), ["NULL"]), (numeral, [value]), (accounting_zero, ["0"])]
    if rule.clock:
        branches.append(("t LIKE '%:%'", _clock(sql, minutes_first=rule.clock == "minutes")))
    if rule.clock == "units":
        has_unit = sql.matches("lower(t)", "[0-9]*[dhms]*")
        branches.append((has_unit, _duration(sql, _unreadable(sql, rule))))
    if isinstance(rule, KnownRule) and rule.levels == ("0", "1"):
        branches += _truths(sql)
    if rule.stray and rule.type == "number":
        # An amount that only the service can read must not pass for stray text.
        rest = f"ltrim(trim(n, {sql.text(_AROUND_AMOUNTS)}), {sql.text(_WITHIN_AMOUNTS)})"
        branches.append((f"{rest} = '' AND {sql.matches('n', '*[0-9]*')}", [sql.infinity]))
    parsed = _let(steps, case("", branches, _unreadable(sql, rule)))
    number = case("", [(sql.is_stored_number(cell), [sql.stored_number(cell)])], parsed)
    if codes := sorted(cells.missing_numbers(rule.model_dump())):
        known = [(f"n IN ({', '.join(map(sql.number, codes))})", ["NULL"])]
        source = wrapped("FROM (SELECT ", number, " AS n) AS number")
        return ["(", *indented(wrapped("SELECT ", case("", known, ["n"])) + source), ")"]
    return number


def _clock(sql: Dialect, minutes_first: bool) -> Lines:
    """The text `t` as seconds: two fields, then a third or a fraction, then AM or PM."""
    half = "CASE WHEN c LIKE '%PM' THEN 12 WHEN c LIKE '%AM' THEN 0 END"
    first, second = map(sql.leading_integer, ("c", "substr(rest, 2, 2)"))
    steps = [
        [f"upper(t) AS c, ltrim(upper(t), {_DIGITS}) AS rest"],
        [
            f"c, COALESCE(mod({first}, 12) + {half}, {first}) * 60 + {second} AS units",
            "rtrim(substr(rest, 4), ' APM') AS tail",
            f"{sql.matches('rest', ':[0-5][0-9]*')} AS valid",
        ],
    ]
    unit = "CASE WHEN c LIKE '%M' THEN 60 ELSE 1 END" if minutes_first else "60"
    third = f"{sql.matches('tail', ':[0-5][0-9]*')} AND {sql.is_numeral('substr(tail, 2)')}"
    fraction = f"{sql.matches('tail', '[.][0-9]*')} AND {sql.is_numeral('tail')}"
    branches = [
        (f"NOT (valid AND {sql.matches('c', '[0-9]*')})", [sql.infinity]),
        ("tail = ''", [f"units * {unit}"]),
        (third, [f"units * 60 + CAST(substr(tail, 2) AS {sql.real})"]),
        (fraction, [f"units + CAST(tail AS {sql.real})"]),
    ]
    return _let(steps, case("", branches, [sql.infinity]), "clock")


def _duration(sql: Dialect, unreadable: Lines) -> Lines:
    """The text `t` as seconds: up to four amounts, each with its unit, as in `2h 50m`."""
    sizes = " ".join(f"WHEN '{unit}' THEN {n}" for unit, n in cells.DURATION_UNITS.items())
    steps = [[f"lower(t) AS c, {sql.double(0.0)} AS total"]]
    for _ in range(4):
        after_amount = "ltrim(c, '0123456789.')"
        unit = "trim(substr(rest, 1, length(rest) - length(tail)), ' ,')"
        seconds = f"CAST(amount AS {sql.real}) * CASE {unit} {sizes} END"
        steps += [
            [
                f"total, c, substr(c, 1, length(c) - length({after_amount})) AS amount",
                f"{after_amount} AS rest, ltrim({after_amount}, ' ,{ascii_lowercase}') AS tail",
            ],
            [
                "tail AS c",
                f"total + CASE WHEN c = '' THEN 0 WHEN {sql.is_numeral('amount')} "
                f"THEN {seconds} END AS total",
            ],
        ]
    return _let(steps, case("", [("c = '' AND total IS NOT NULL", ["total"])], unreadable), "part")


def _level(sql: Dialect, cell: str, rule: Rule, levels: Sequence[str]) -> Lines:
    steps = [[f"{sql.trimmed(cell)} AS t"]]
    if any(re.fullmatch("-?[0-9]+", level) for level in (*levels, *rule.missing)):
        whole = "rtrim(rtrim(t, '0'), '.')"
        is_whole = f"rtrim(t, '0') LIKE '_%.' AND ltrim({whole}, '-0123456789') = ''"
        steps.append([f"CASE WHEN {is_whole} AND t LIKE '%0' THEN {whole} ELSE t END AS t"])
    # SQLite cannot normalise Unicode, so accents that arrive as separate marks are listed.
    decomposed = {unicodedata.normalize("NFD", level): level for level in levels}
    spellings = [(sql.text(a), [sql.text(b)]) for a, b in decomposed.items() if a != b]
    branches = [(_is_blank(sql, rule), ["NULL"])]
    if levels:
        branches.append((f"t IN {_listed(sql, levels)}", ["t"]))
    if spellings:
        branches.append((f"t IN ({', '.join(dict(spellings))})", lookup("t", spellings, ["t"])))
    return _let(steps, case("", branches, _respelt(sql, levels if rule.respelled else ())))


def _respelt(sql: Dialect, levels: Sequence[str]) -> Lines:
    """The level that the text `t` can only mean. `lower` may know no letters beyond ASCII."""
    if not (spellings := cells.level_spellings(levels)):
        return ["t"]
    letters = set("".join(levels) + "".join(spellings))
    letters |= {letter.upper() for letter in letters if len(letter.upper()) == 1}
    letters |= {chr(ord(letter) + _FULL_WIDTH) for letter in letters if "!" <= letter <= "~"}
    others = sorted(letter for letter in letters if not letter.isascii())
    pairs = [
        (a, cells.folded(a)) for a in (*" _\u00a0\u202f\u3000", *others) if cells.folded(a) != a
    ]
    steps = [
        [f"{_replaced(sql, 'f' if number else 't', part)} AS f"]
        for number, part in enumerate(chunks(pairs, _REPLACEMENTS_IN_A_STEP))
    ]
    meant = [(sql.text(spelling), [sql.text(level)]) for spelling, level in spellings.items()]
    return _let([*steps, ["lower(f) AS f"]], lookup("f", meant, ["t"]), "folding")


def _datetime(sql: Dialect, cell: str, rule: Rule) -> Lines:
    seconds = f"CASE WHEN y IS NOT NULL THEN {sql.seconds('y', 'm', 'd', 'clock')} END"
    count, latest_year = f"CAST(t AS {sql.real})", rule.latest_year or cells.LATEST_YEAR
    is_midnight = f"{count} <> 0 AND {count} / 864e5 = floor({count} / 864e5)"
    is_unix = f"abs({count}) < 1e13 AND (abs({count}) >= 5e9 OR {is_midnight})"
    unix = f"CASE WHEN {sql.is_numeral('t')} THEN CASE WHEN {is_unix} THEN {count} / 1000 END END"
    if rule.decimal:  # Training's dates were numbers, of which the query reads Unix times.
        in_seconds = f"{count} / CASE WHEN {count} < 1e11 THEN 1 ELSE 1000 END"
        unix = f"CASE WHEN {count} >= 1e8 AND {count} < 1e14 THEN {in_seconds} END"
        unix = f"CASE WHEN {sql.is_numeral('t')} THEN {unix} END"
    steps = [
        [f"{sql.trimmed_moment(cell)} AS t"],
        *(_period_steps(sql, latest_year) if rule.periods else []),
        *_date_steps(sql, rule.day_first, latest_year),
        *([_local_step(sql)] if rule.local and not rule.time_zone else []),
        _clock_step(sql),
        ["t, zoned", f"{seconds} + half_day + fraction AS seconds", f"{unix} AS unix"],
    ]
    offset = [str(0 if rule.decimal else rule.utc_offset or 0)]
    if rule.time_zone:
        steps.append(["t, seconds", "CASE WHEN zoned THEN seconds ELSE unix END AS unix"])
        offset = _zone_offset(rule.time_zone)
    branches = [
        (_is_blank(sql, rule), ["NULL"]),
        ("unix IS NOT NULL", wrapped("unix + ", offset)),
        ("seconds IS NOT NULL", ["seconds"]),
    ]
    if rule.stray:  # Text with a digit may be a date that only the service can read.
        branches.append((f"NOT {sql.matches('t', '*[0-9]*')}", ["NULL"]))
    return _let(steps, case("", branches, [sql.infinity]))


def _zone_offset(zone: str) -> Lines:
    """The zone's offset at the time `unix`. SQLite knows no zones, so its changes are listed."""
    starts, offsets = transitions(zone)
    branches = []
    for *earlier, (end, last) in chunks(
        list(zip(starts, offsets, strict=False)), _CHANGES_IN_A_LINE
    ):
        tests = " ".join(f"WHEN unix < {start} THEN {offset}" for start, offset in earlier)
        branches.append(
            (f"unix < {end}", [f"CASE {tests} ELSE {last} END" if tests else str(last)])
        )
    return case("", branches, [str(offsets[-1])])


def _full_year(year: str, latest_year: int) -> str:
    century, last = latest_year - latest_year % 100, latest_year % 100
    return (
        f"{year} + CASE WHEN {year} <= {last} THEN {century} "
        f"WHEN {year} < 100 THEN {century - 100} ELSE 0 END"
    )


def _period_steps(sql: Dialect, latest_year: int) -> list[list[str]]:
    """Rewrites a text `t` such as `01/2020`, `Jan-20`, `2019Q1` or `20190131` as Y-M-D."""

    def figures(start: object, length: int) -> str:
        return sql.leading_integer(f"substr(p, {start}, {length})")

    def month_named_at(start: int) -> str:
        numbers = (f"WHEN '{name}' THEN {n}" for name, n in cells.MONTHS.items() if len(name) == 3)
        return f"CASE substr(p, {start}, 3) {' '.join(numbers)} END"

    year, two, name = "[12][09][0-9][0-9]", "[0-9][0-9]", "[a-z][a-z][a-z]"
    first, last = figures(1, 4), figures("length(p) - 3", 4)
    last_two = figures("length(p) - 1", 2)
    forms = {  # The year, the month and the day that each has.
        year + two + two: (first, figures(5, 2), figures(7, 2)),
        year + two: (first, last_two, "1"),
        f"{year}m{two}": (first, last_two, "1"),
        f"[0-9][-/]{year}": (last, figures(1, 1), "1"),
        f"{two}[-/]{year}": (last, figures(1, 2), "1"),
        f"{year}*q[1-4]": (first, f"3 * {figures('length(p)', 1)} - 2", "1"),
        f"q[1-4]*{year}": (last, f"3 * {figures(2, 1)} - 2", "1"),
        f"{year}[-/ ]{name}": (first, month_named_at(6), "1"),
        f"{name}[-/ ]{two}": (_full_year(last_two, latest_year), month_named_at(1), "1"),
    }
    dates = (
        f"WHEN {sql.matches('p', form)} THEN ({y}) || '-' || ({m}) || '-' || ({d})"
        for form, (y, m, d) in forms.items()
    )
    bare = "CASE WHEN t LIKE '%.0' THEN substr(t, 1, length(t) - 2) ELSE lower(t) END"
    return [[f"t, {bare} AS p"], [f"COALESCE(CASE {' '.join(dates)} END, t) AS t"]]


def _date_steps(sql: Dialect, day_first: bool | None, latest_year: int) -> list[list[str]]:
    """From the text `t` to the year, month and day, which it gives in figures, and a `clock`."""

    def field(name: str, text: str) -> str:
        return f"{sql.leading_integer(text)} AS {name}, substr(ltrim({text}, {_DIGITS}), 2) AS rest"

    year_first = sql.matches("t", f"[0-9]{_THREE_DIGITS}[-/.][0-9]*")
    year_last = sql.matches("t", "[0-9]*[-/.][0-9]*[-/.][0-9][0-9]*")
    full_year = _full_year("c", latest_year)
    month, day = ("b", "a") if day_first else ("a", "b")
    if day_first is None:  # Only a date that can mean one thing is read.
        month = "CASE WHEN a > 12 THEN b WHEN b > 12 OR a = b THEN a END"
        day = "CASE WHEN a > 12 THEN a ELSE b END"
    return [
        [f"t, {field('a', 't')}"],
        [f"t, a, {field('b', 'rest')}"],
        [f"t, a, b, {year_first} AS iso", field("c", "COALESCE(NULLIF(rest, ''), '1')")],
        [
            f"t, CASE WHEN iso THEN a WHEN {year_last} THEN {full_year} END AS y",
            f"CASE WHEN iso THEN b ELSE {month} END AS m",
            f"CASE WHEN iso THEN c ELSE {day} END AS d",
            "upper(CASE WHEN rest = '' THEN '00:00' WHEN rest LIKE '_:%' THEN '0' || rest "
            "ELSE rest END) AS clock",
        ],
    ]


def _local_step(sql: Dialect) -> list[str]:
    """Takes the offset off `clock`."""
    zone = "ltrim(clock, '0123456789:. APMUTCG')"
    bare = f"substr(clock, 1, length(clock) - length({zone}))"
    has_zone = sql.matches(zone, "[-+][0-9][0-9]*")
    return ["t, y, m, d", f"CASE WHEN {has_zone} THEN rtrim({bare}) ELSE clock END AS clock"]


def _clock_step(sql: Dialect) -> list[str]:
    """Takes AM or PM and the fraction of a second out of `clock`."""
    hour, tail = sql.leading_integer("clock"), "substr(clock, 9)"
    zone = f"ltrim({tail}, '.0123456789')"
    fraction = f"CAST(substr({tail}, 1, length({tail}) - length({zone})) AS {sql.real})"
    return [
        "t, y, m, d",
        "ltrim(clock, '0123456789:. APM') <> '' AS zoned",
        f"CASE WHEN clock LIKE '%PM' AND {hour} < 12 THEN 43200 "
        f"WHEN clock LIKE '%AM' AND {hour} = 12 THEN -43200 ELSE 0 END AS half_day",
        f"CASE WHEN {sql.matches(tail, '[.][0-9]*')} THEN {fraction} ELSE 0 END AS fraction",
        f"rtrim(substr(clock, 1, 8) || {zone}, ' APMUTC') AS clock",
    ]
