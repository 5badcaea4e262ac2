"""Settings, read from environment variables that start with SLOPEWISE_."""

from pathlib import Path

from pydantic import PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

GIB = 1 << 30
MIB = 1 << 20


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SLOPEWISE_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("slopewise-data")
    database_url: str | None = None
    storage_url: str | None = None
    dask_address: str | None = None

    api_key: SecretStr | None = None
    predict_key: SecretStr | None = None
    log_level: str = "info"

    encodings: str = "utf-8,utf-16,cp1252,gb18030"
    lease_seconds: PositiveFloat = 20
    training_threads: PositiveInt | None = None
    training_memory_bytes: PositiveInt | None = None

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
