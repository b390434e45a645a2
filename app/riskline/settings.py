"""Configuration, from `RISKLINE_*` environment variables."""

from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RISKLINE_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: Path.home() / ".riskline")
    database_url: str | None = Field(None, repr=False)
    storage_url: str | None = None

    max_upload_bytes: PositiveInt = 2 << 30
    max_request_bytes: PositiveInt = 32 << 20
    max_records: PositiveInt = 10_000
    max_queued_jobs: PositiveInt = 1_000

    job_slots: PositiveInt = 2
    job_attempts: PositiveInt = 3
    job_lease_seconds: PositiveFloat = 15.0
