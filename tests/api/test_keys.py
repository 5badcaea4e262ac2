"""The rule for addresses beyond loopback, tested without listening on one."""

import asyncio
import stat

import httpx
import pytest

from slopewise.api.keys import with_key_for
from slopewise.errors import InvalidInputError
from slopewise.server import create_app
from slopewise.settings import Settings


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path / "data", database_url=None, api_key=None, predict_key=None)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "::1"])
def test_loopback_needs_no_key(settings, host):
    assert with_key_for(host, settings).api_key is None
    assert not settings.data_dir.exists()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "models.example"])
def test_any_other_address_gets_a_key_that_is_shown_once(settings, host, capsys):
    key = with_key_for(host, settings).api_key.get_secret_value()
    first = capsys.readouterr()
    assert len(key) > 40
    assert key in first.out
    assert key not in first.err

    (stored,) = settings.data_dir.iterdir()
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600
    assert with_key_for(host, settings).api_key.get_secret_value() == key
    second = capsys.readouterr()
    assert key not in second.out
    assert str(stored) in second.out


def test_a_key_that_was_set_is_used_and_not_stored(tmp_path):
    settings = Settings(data_dir=tmp_path, api_key="chosen\n")
    assert with_key_for("0.0.0.0", settings).api_key.get_secret_value() == "chosen"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("lesser", ["predict_key", "read_key", "metrics_key"])
def test_a_lesser_key_brings_a_full_key_with_it(tmp_path, lesser):
    settings = Settings(data_dir=tmp_path, api_key=None, **{lesser: "limited"})
    assert with_key_for("127.0.0.1", settings).api_key is not None


def test_an_emptied_key_file_does_not_open_the_service(settings):
    with_key_for("0.0.0.0", settings)
    (settings.data_dir / "api-key").write_text("\n")
    with pytest.raises(InvalidInputError, match="is empty"):
        with_key_for("0.0.0.0", settings)


def test_the_app_asks_for_the_generated_key(settings):
    settings = with_key_for("0.0.0.0", settings)
    app = create_app(settings)
    key = {"Authorization": f"Bearer {settings.api_key.get_secret_value()}"}

    async def statuses():
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        async with app.router.lifespan_context(app), client:
            return [(await client.get("/v1/jobs", headers=h)).status_code for h in ({}, key)]

    assert asyncio.run(statuses()) == [401, 200]
