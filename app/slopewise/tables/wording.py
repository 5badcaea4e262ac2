"""What messages say that a cell of each type should be."""

from slopewise.engine.data.table import ColumnType

EXPECTED: dict[ColumnType, str] = {
    "number": "a finite number",
    "datetime": "a date that reads one way only, such as 2024-12-31",
    "boolean": "true or false",
    "category": "text, a finite number or a boolean",
}
