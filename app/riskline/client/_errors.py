from collections.abc import Sequence
from typing import Any

from riskline.client._types import Job, Prediction
from riskline_models.errors import RisklineError


class ClientError(RisklineError):
    """The call did not succeed. On its own, this means that the server could not be reached."""

    scored: Sequence[Prediction] = ()
    """Where `predict` took several requests, the predictions from before this failure."""


class ApiError(ClientError):
    """The server refused. `errors` points at each record and field."""

    def __init__(self, message: str, status: int, errors: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(message)
        self.status, self.errors = status, list(errors)


class UncertainError(ClientError):
    """The request left and no answer came, so it may have been carried out."""


class JobError(ClientError):
    """A job failed, was cancelled, or outlasted the wait."""

    def __init__(self, message: str, job: Job) -> None:
        super().__init__(message)
        self.job = job
