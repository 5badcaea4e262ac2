"""Findings about rows that are not independent of one another."""

from slopewise.documents import Finding
from slopewise.engine.data.splits import Split


def duplicate_rows(split: Split) -> list[Finding]:
    if split.copies is None:
        return []
    message = (
        f"About {split.copies.share:.0%} of the rows repeat an earlier row, which is more than "
        "chance explains. Copies were kept on one side of every split, so the score holds for new "
        "rows. If they are a mistake, remove them: each counts again in the fit."
    )
    return [Finding(code="duplicate_rows", message=message)]
