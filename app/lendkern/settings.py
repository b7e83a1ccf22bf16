"""Settings, each read from the environment variable LENDKERN_<NAME>."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

MIB = 1 << 20


class Limits(BaseModel):
    """Bounds on input, set above what lenders really bring."""

    max_upload_bytes: PositiveInt = 1024 * MIB
    max_body_bytes: PositiveInt = 1 * MIB
    max_batch_bytes: PositiveInt = 128 * MIB
    max_unpacked_bytes: PositiveInt = 4096 * MIB
    max_rows: PositiveInt = 10_000_000
    max_columns: PositiveInt = 2_000
    max_batch_rows: PositiveInt = 100_000
    max_nesting: PositiveInt = 32
    max_value_length: PositiveInt = 1_000
    max_requests_per_second: PositiveFloat = 10_000
    max_waiting_decisions: PositiveInt = 1_024


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="LENDKERN_", env_ignore_empty=True)

    home: Path = Path("models")
    database_url: SecretStr | None = None
    storage_url: str | None = None
    dask_scheduler: str | None = None
    admin_key: SecretStr | None = None
    retention_days: PositiveInt | None = None
    job_lease_seconds: PositiveFloat = 10
    log_level: Literal["debug", "info", "warning", "error"] = "info"
