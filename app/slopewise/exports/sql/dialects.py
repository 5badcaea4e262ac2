"""Everything that the databases spell differently, and the quoting of users' text."""

import math
from abc import ABC, abstractmethod
from fractions import Fraction
from typing import Literal

from slopewise.errors import InvalidInputError

DialectName = Literal["sqlite", "postgresql", "duckdb"]

_NUMERAL = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?"
_CLOCK = "([01][0-9]|2[0-4])(:[0-5][0-9]){1,2} ?(Z|[-+][01][0-9](:?[0-5][0-9])?)?"


def identifier(name: str) -> str:
    return _quoted(name, '"')


def comment(text: str) -> str:
    """One line, whatever the text holds."""
    return "-- " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise InvalidInputError(
            "invalid_name", f"SQL cannot hold the NUL character in {text!r}. Remove it."
        )
    return mark + text.replace(mark, mark * 2) + mark


class Dialect(ABC):
    real: str
    infinity: str
    greatest: str
    padding: str
    """Spaces, tabs, line ends, and their no-break, ideographic and zero-width kin."""
    scan: tuple[str, ...] = ()
    """Lines that follow the FROM clause over the user's table."""
    shuffles: bool = False
    """Whether the subqueries that read cells lose the table's order, which is then put back."""

    def text(self, text: str) -> str:
        return _quoted(text, "'")

    def number(self, number: float) -> str:
        """A literal that is read as exactly this float."""
        return repr(number)

    def double(self, number: float) -> str:
        """A literal that also makes floats of the literals that it meets."""
        return self.number(number)

    def trimmed(self, cell: str) -> str:
        return f"trim(CAST({cell} AS TEXT), {self.padding})"

    def trimmed_moment(self, cell: str) -> str:
        return self.trimmed(cell)

    @abstractmethod
    def is_stored_number(self, cell: str) -> str: ...

    @abstractmethod
    def stored_number(self, cell: str) -> str: ...

    @abstractmethod
    def is_numeral(self, text: str) -> str: ...

    @abstractmethod
    def matches(self, text: str, glob: str) -> str:
        """`glob` may use `*` and `[...]`."""

    @abstractmethod
    def leading_integer(self, text: str) -> str: ...

    @abstractmethod
    def seconds(self, year: str, month: str, day: str, clock: str) -> str:
        """Since 1970, or NULL. `clock` is `HH:MM[:SS]` and a zone, which defaults to UTC."""

    @abstractmethod
    def calendar(self, seconds: str, part: str) -> str:
        """The `month`, `day` of it or `doy` from 1; the `weekday` from Sunday, 0; or the `hour`."""


class Sqlite(Dialect):
    real = "REAL"
    infinity = "9e999"
    greatest = "max"
    padding = "char(32, 9, 10, 13, 160, 8203, 12288, 65279)"

    def number(self, number: float) -> str:
        # SQLite rounds twice, so it can misread a decimal that is nearly halfway between floats.
        error = abs(Fraction(repr(number)) - Fraction(number))
        return repr(number) if error <= 0.48 * math.ulp(number) else f"{number:.17e}"

    def is_stored_number(self, cell: str) -> str:
        return f"typeof({cell}) IN ('integer', 'real')"

    def stored_number(self, cell: str) -> str:
        return f"CAST({cell} AS REAL)"

    def is_numeral(self, text: str) -> str:
        # A cast reads any text as some number, but a comparison converts only a whole numeral.
        return f"CAST({text} AS REAL) = {text}"

    def matches(self, text: str, glob: str) -> str:
        return f"{text} GLOB '{glob}'"

    def leading_integer(self, text: str) -> str:
        return f"CAST({text} AS INTEGER)"

    def seconds(self, year: str, month: str, day: str, clock: str) -> str:
        # SQLite reads an offset only as +HH:MM.
        hours = "*[-+][0-9][0-9]"
        clock = (
            f"CASE WHEN {clock} GLOB '{hours}' THEN {clock} || ':00' "
            f"WHEN {clock} GLOB '{hours}[0-9][0-9]' "
            f"THEN substr({clock}, 1, length({clock}) - 2) || ':' || substr({clock}, -2) "
            f"ELSE {clock} END"
        )
        moment = f"printf('%04d-%02d-%02d %s', {year}, {month}, {day}, {clock})"
        return f"CAST(strftime('%s', {moment}) AS REAL)"

    def calendar(self, seconds: str, part: str) -> str:
        letter = {"month": "m", "weekday": "w", "hour": "H", "day": "d", "doy": "j"}[part]
        return f"CAST(strftime('%{letter}', floor({seconds}), 'unixepoch') AS INTEGER)"


class Postgresql(Dialect):
    real = "float8"
    infinity = "'Infinity'::float8"
    greatest = "greatest"
    padding = r"E' \t\n\r\u00a0\u200b\u3000\ufeff'"
    # Compiling a model of 10,000 terms takes the JIT over a minute, to save under a second. One
    # statement cannot turn it off, but each of these equalities cuts the row estimate 200-fold.
    scan = (
        comment("Always true. It keeps the estimated cost below that at which the JIT starts."),
        "WHERE (0 * random(), 0 * random(), 0 * random()) = (0, 0, 0)",
    )

    def text(self, text: str) -> str:
        # An E string means the same whatever `standard_conforming_strings` is.
        return (
            "E" + super().text(text.replace("\\", "\\\\")) if "\\" in text else super().text(text)
        )

    def double(self, number: float) -> str:
        return f"{number!r}::float8"

    def trimmed_moment(self, cell: str) -> str:
        # JSON spells a date or a timestamp in ISO 8601 whatever `DateStyle` is.
        return self.trimmed(f"to_json({cell}) #>> '{{}}'")

    def is_stored_number(self, cell: str) -> str:
        return f"pg_typeof({cell}) IN ('float8', 'float4', 'numeric', 'int8', 'int4', 'int2')"

    def stored_number(self, cell: str) -> str:
        # By way of text, the cast is valid for a column of any type.
        return f"NULLIF({cell}::text::float8, 'NaN')"

    def is_numeral(self, text: str) -> str:
        return f"{text} ~ '^{_NUMERAL}$'"

    def matches(self, text: str, glob: str) -> str:
        return f"{text} ~ '^{glob.replace('*', '.*')}$'"

    def leading_integer(self, text: str) -> str:
        return f"substring({text} FROM '^[0-9]{{1,9}}')::int"

    def seconds(self, year: str, month: str, day: str, clock: str) -> str:
        valid = f"{_is_date(year, month, day)} AND {clock} ~ '^{_CLOCK}$'"
        zoned = f"{clock} || CASE WHEN {clock} ~ '[-+Z]' THEN '' ELSE 'Z' END"
        midnight = f"extract(epoch FROM make_date({year}, {month}, 1)) + ({day} - 1) * 86400"
        time = f"extract(epoch FROM ({zoned})::timetz)"
        return f"CASE WHEN {valid} THEN ({midnight} + {time})::float8 END"

    def calendar(self, seconds: str, part: str) -> str:
        field = "dow" if part == "weekday" else part
        return f"date_part('{field}', to_timestamp(floor({seconds})) AT TIME ZONE 'UTC')"


class Duckdb(Dialect):
    real = "DOUBLE"
    infinity = "'Infinity'::DOUBLE"
    greatest = "greatest"
    padding = " || ".join(f"chr({code})" for code in (32, 9, 10, 13, 160, 8203, 12288, 65279))
    shuffles = True

    def number(self, number: float) -> str:
        # With no exponent, a literal is a DECIMAL, whose cast to a float may miss by a bit.
        return repr(number) if "e" in repr(number) else f"{number!r}e0"

    def is_stored_number(self, cell: str) -> str:
        return f"typeof({cell}) SIMILAR TO 'DOUBLE|FLOAT|DECIMAL.*|.*INT|U?INTEGER'"

    def stored_number(self, cell: str) -> str:
        return f"NULLIF(TRY_CAST({cell}::TEXT AS DOUBLE), 'NaN')"

    def is_numeral(self, text: str) -> str:
        return f"{text} SIMILAR TO '{_NUMERAL}'"

    def matches(self, text: str, glob: str) -> str:
        return f"{text} GLOB '{glob}'"

    def leading_integer(self, text: str) -> str:
        return f"TRY_CAST(regexp_extract({text}, '^[0-9]{{1,9}}') AS INTEGER)"

    def seconds(self, year: str, month: str, day: str, clock: str) -> str:
        def figures(pattern: str) -> str:
            return f"COALESCE(TRY_CAST(regexp_extract({clock}, '{pattern}', 1) AS INTEGER), 0)"

        # A cast would read the clock by the session's time zone, so its parts are added up.
        midnight = f"epoch(make_date({year}, {month}, 1)) + ({day} - 1) * 86400"
        time = f"{figures('^(..)')} * 3600 + {figures('^..:(..)')} * 60 + {figures('^..:..:(..)')}"
        offset = f"{figures('[-+](..)')} * 3600 + {figures('[-+]..:?(..)')} * 60"
        zone = f"CASE WHEN {clock} LIKE '%-%' THEN 1 ELSE -1 END * ({offset})"
        valid = f"{_is_date(year, month, day)} AND {year} < 10000 AND {clock} SIMILAR TO '{_CLOCK}'"
        return f"CASE WHEN {valid} THEN {midnight} + {time} + {zone} END"

    def calendar(self, seconds: str, part: str) -> str:
        field = "dow" if part == "weekday" else part
        moment = f"make_timestamp(TRY_CAST(floor({seconds}) AS BIGINT) * 1000000)"
        return f"date_part('{field}', {moment})"


def _is_date(year: str, month: str, day: str) -> str:
    return f"{year} > 0 AND {month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND 31"


DIALECTS: dict[DialectName, Dialect] = {
    "sqlite": Sqlite(),
    "postgresql": Postgresql(),
    "duckdb": Duckdb(),
}
