"""A model as one SQL query."""

from slopewise.exports.sql.dialects import DialectName
from slopewise.exports.sql.query import to_sql

__all__ = ["DialectName", "to_sql"]
