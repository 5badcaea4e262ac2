"""Where the public data sets are. They are read in place and never copied into the project."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PUBLIC_DATA = Path(os.environ.get("SLOPEWISE_TEST_DATA", ROOT.parent / "shared" / "data"))


def public(relative):
    """The path of a public data file. Skips the test when the data is absent."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public data sets are absent; set SLOPEWISE_TEST_DATA to their folder")
    return PUBLIC_DATA / relative
