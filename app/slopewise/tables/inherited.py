"""Which of a table's findings a model that was trained on it repeats."""

from collections.abc import Iterator, Sequence

from slopewise.documents import Finding


def inherited_findings(
    findings: Sequence[Finding], columns: Sequence[str], source: str
) -> Iterator[Finding]:
    """What reading the file found, for those who train in one step and see only the model.

    A model travels further than its data, so it quotes nothing from other columns or lines.
    `source` says where the rest can be read.
    """
    read = set(columns)
    for found in findings:
        # A column that came or went is only named, and is news to whoever retrains.
        if found.columns and (read.issuperset(found.columns) or found.code == "columns_differ"):
            yield found
    for code in dict.fromkeys(found.code for found in findings if not found.columns):
        message = f"Reading the file gave the finding `{code}`. See {source}."
        yield Finding(code=code, message=message)
