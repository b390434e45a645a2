"""Configuration, from `RISKLINE_*` environment variables."""

from pathlib import Path

import psutil
from pydantic import Field, IPvAnyNetwork, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from riskline.errors import InvalidError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="RISKLINE_", env_ignore_empty=True, hide_input_in_errors=True
    )

    home: Path = Field(default_factory=lambda: Path.home() / ".riskline")
    database_url: str | None = Field(None, repr=False, pattern=r"^(sqlite:///.|postgres.*://)")
    storage_url: str | None = Field(None, pattern=r"^s3://.")
    dask_scheduler: str | None = None
    public_url: str | None = Field(None, pattern=r"^https?://[^/?#]+(/[\w.~/-]*)?$")
    """The address at which clients reach the service, with any path prefix."""
    trusted_proxies: list[IPvAnyNetwork] = []
    """Those whose `X-Forwarded-For` and `X-Forwarded-Proto` are believed."""

    max_upload_bytes: PositiveInt = 2 << 30
    max_request_bytes: PositiveInt = 32 << 20
    max_records: PositiveInt = 10_000
    max_queued_jobs: PositiveInt = 1_000
    max_requests_in_flight: PositiveInt = 1_000
    max_failed_sign_ins: PositiveInt = 60
    """A minute, from one address."""
    log_retention_days: PositiveFloat = 730

    job_slots: PositiveInt = 2
    job_attempts: PositiveInt = 3
    job_lease_seconds: PositiveFloat = 15.0
    job_max_seconds: PositiveFloat = 6 * 3_600
    job_max_memory_mb: PositiveInt = psutil.virtual_memory().total * 3 // 4 >> 20

    webhook_allowed_networks: list[IPvAnyNetwork] = []
    """Private or loopback networks that webhooks may reach."""
    fhir_servers: list[str] = []
    """Base addresses from which missing prefetch may be fetched."""
    cds_issuers: dict[str, str] = {}
    """For each EHR that may call CDS Hooks, the file or address of its JWK Set."""
    cds_origins: list[str] = []
    """Origins of browser-based CDS clients."""


def read_settings() -> Settings:
    try:
        return Settings()
    except SettingsError as error:
        raise InvalidError(f"A list or map must be written as JSON: {error}.") from error
    except ValidationError as error:
        faults = (f"RISKLINE_{str(one['loc'][0]).upper()}: {one['msg']}" for one in error.errors())
        raise InvalidError("; ".join(faults)) from error
