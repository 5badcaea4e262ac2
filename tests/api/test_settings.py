import re

import pytest
from pydantic import ValidationError

from slopewise.settings import GIB, MIB, Settings
from tests.data import ROOT

# Read by the client, not by the service.
CLIENT_SETTINGS = {"url"}


def documented_defaults():
    page = (ROOT / "docs" / "settings.md").read_text()
    rows = re.findall(r"^\| `SLOPEWISE_(\w+)` \| (.*?) \| \S.* \|$", page, re.MULTILINE)
    return {name.lower(): default for name, default in rows}


def test_the_page_lists_every_setting_and_no_other():
    assert documented_defaults().keys() == Settings.model_fields.keys() | CLIENT_SETTINGS


def test_the_documented_defaults_are_the_real_ones():
    for name, text in documented_defaults().items():
        default = Settings.model_fields[name].default if name not in CLIENT_SETTINGS else None
        if isinstance(default, int | float):
            amount, _, unit = text.replace(",", "").partition(" ")
            assert int(amount) * {"": 1, "MiB": MIB, "GiB": GIB}[unit] == default, name
        elif default is not None:
            assert str(default) in text, name


@pytest.mark.parametrize(
    "setting",
    [{"log_level": "loud"}, {"encodings": "utf-8,klingon"}, {"max_columns": 0}, {"api_key": " "}],
)
def test_a_bad_setting_is_refused_at_the_start(setting):
    with pytest.raises(ValidationError, match=next(iter(setting))):
        Settings(**setting)


def test_a_key_is_shown_neither_in_settings_nor_in_their_errors():
    assert "sesame" not in repr(Settings(api_key="sesame"))
    with pytest.raises(ValidationError) as refused:
        Settings(api_key="sesame-é")
    assert "sesame" not in str(refused.value)
