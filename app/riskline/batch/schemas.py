from datetime import date
from typing import Literal

from pydantic import Field

from riskline.registry.schemas import Number
from riskline_models.tables import ReadOptions

ResultFormat = Literal["csv", "parquet", "xlsx"]


class BatchOptions(ReadOptions):
    format: ResultFormat = "csv"
    version: Number | None = None
    """By default the champion at the time of the request."""
    explain: bool = False
    allow_missing: bool = False
    as_of: date | None = None
    max_refused: float = Field(0.05, ge=0, le=1)
    """The job fails where a larger share of rows is refused; its result is still available."""
    wait: bool = False
    """Answer with the scored file in place of a job."""


class DatasetBatch(BatchOptions):
    dataset: str
