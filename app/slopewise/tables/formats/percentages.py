"""Which columns of a sheet are shown as percentages. Calamine does not report cell formats."""

import re
from collections import Counter
from itertools import islice
from xml.etree import ElementTree
from zipfile import ZipFile

_BUILT_IN = {"9", "10"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')
_SAMPLED_ELEMENTS = 100_000


def percent_columns(archive: ZipFile, sheet: str) -> list[bytes]:
    """The letters of the columns in which at least half of the first numbers are shown so."""
    if not (styles := _percent_styles(archive)):
        return []
    votes = Counter[str]()
    with archive.open(_part_of(archive, sheet)) as xml:
        for _, cell in islice(ElementTree.iterparse(xml), _SAMPLED_ELEMENTS):
            if cell.get("t", "n") == "n" and cell.find("{*}v") is not None:
                letters = cell.get("r", "").rstrip("0123456789")
                votes[letters] += 1 if cell.get("s", "0") in styles else -1
    return [letters.encode() for letters, vote in votes.items() if vote >= 0]


def _percent_styles(archive: ZipFile) -> set[str]:
    if "xl/styles.xml" not in archive.namelist():
        return set()
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    formats = _BUILT_IN | {
        custom.get("numFmtId")
        for custom in styles.iterfind("{*}numFmts/*")
        if "%" in _LITERAL.sub("", custom.get("formatCode", ""))
    }
    used = enumerate(styles.iterfind("{*}cellXfs/*"))
    return {str(index) for index, style in used if style.get("numFmtId") in formats}


def _part_of(archive: ZipFile, sheet: str) -> str:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    entries = {entry.get("name"): entry for entry in book.iterfind("{*}sheets/*")}
    ids = [value for key, value in entries[sheet].items() if key.endswith("}id")]
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return "xl/" + targets[ids[0]].removeprefix("/").removeprefix("xl/")
