"""The key that a service makes for itself when it must have one and was given none."""

import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from pydantic import SecretStr

from slopewise.api.access import is_loopback
from slopewise.errors import InvalidInputError
from slopewise.settings import Settings

KEY_FILE = "api-key"


def with_key_for(host: str, settings: Settings) -> Settings:
    """Settings that are safe to serve on `host`: anywhere but loopback, they have a key.

    So they do beside a lesser key, which would be pointless if others needed no key at all.
    """
    if settings.api_key is not None or (is_loopback(host) and not settings.has_keys):
        return settings
    path = settings.data_dir / KEY_FILE
    is_new = not path.exists()
    if is_new:
        _store_new_key(path)
    key = path.read_text().strip()
    if not key:
        raise InvalidInputError("empty_key", f"{path} is empty. Delete it to get a new key.")
    # The log goes to standard error; the key is shown once, and never there.
    shown = f"New API key: {key}\nIt is kept in {path}" if is_new else f"The API key is in {path}"
    print(shown, file=sys.stdout, flush=True)
    return settings.model_copy(update={"api_key": SecretStr(key)})


def _store_new_key(path: Path) -> None:
    """Readable by its owner alone, and whole or absent. Of two that start at once, one wins."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent) as draft:
        print(f"sw_{secrets.token_urlsafe(32)}", file=draft, flush=True)
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            path.hardlink_to(draft.name)
