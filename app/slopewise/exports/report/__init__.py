"""A model for people: one printable file, and the pieces of it that pages and notebooks show."""

from slopewise.exports.report.document import Provenance, digest, to_report
from slopewise.exports.report.effects import illustrated
from slopewise.exports.report.summary import Summary, summarise

__all__ = ["Provenance", "Summary", "digest", "illustrated", "summarise", "to_report"]
