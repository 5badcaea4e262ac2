"""Settings, read from environment variables that start with SLOPEWISE_."""

import codecs
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

GIB = 1 << 30
MIB = 1 << 20


def _sendable(key: SecretStr) -> SecretStr:
    """Trimmed, since a key read from a file often ends in a newline."""
    text = key.get_secret_value().strip()
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("a key must be printable ASCII, so that it can be sent in a header")
    return SecretStr(text)


def _known_encodings(names: str) -> str:
    encodings = [name.strip() for name in names.split(",")]
    for name in encodings:
        try:
            codecs.lookup(name)
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding") from None
    return ",".join(encodings)


Key = Annotated[SecretStr, AfterValidator(_sendable)]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SLOPEWISE_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    data_dir: Path = Path("slopewise-data")
    database_url: str | None = None
    storage_url: str | None = None
    dask_address: str | None = None

    api_key: Key | None = None
    predict_key: Key | None = None
    read_key: Key | None = None
    metrics_key: Key | None = None
    log_level: LogLevel = "info"

    api_processes: PositiveInt = 1
    encodings: Annotated[str, AfterValidator(_known_encodings)] = "utf-8,utf-16,cp1252,gb18030"
    lease_seconds: PositiveFloat = 20
    training_threads: PositiveInt | None = None
    training_memory_bytes: PositiveInt | None = None
    model_cache_bytes: PositiveInt | None = None
    read_timeout_seconds: PositiveFloat = 30
    traffic_days: Annotated[int, Field(ge=0, le=1_000)] = 90

    max_upload_bytes: PositiveInt = 2 * GIB
    max_json_bytes: PositiveInt = 256 * MIB
    max_unpacked_bytes: PositiveInt = 16 * GIB
    max_columns: PositiveInt = 20_000
    max_cell_length: PositiveInt = 1_000_000
    max_json_depth: PositiveInt = 100
    max_width: PositiveInt = 1_000_000
    max_classes: PositiveInt = 1_000
    max_iterations: PositiveInt = 1_000_000
    max_prediction_rows: PositiveInt = 1_000_000
    max_queued_jobs: PositiveInt = 1_000
    max_job_seconds: PositiveFloat = 86_400

    @property
    def has_keys(self) -> bool:
        return not (self.api_key is self.predict_key is self.read_key is self.metrics_key is None)
