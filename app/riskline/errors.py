"""What the service raises. Each protocol translates these once, into its own error shape."""

from collections.abc import Sequence
from typing import Any

from riskline_models.errors import RisklineError


class InvalidError(RisklineError):
    """The request is understood and wrong; `errors` points at each record and field."""

    def __init__(self, message: str, errors: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(message)
        self.errors = list(errors)


class MalformedError(RisklineError):
    """The request cannot be parsed."""


class UnauthenticatedError(RisklineError):
    """No valid key came with the request."""


class ForbiddenError(RisklineError):
    """The key does not allow this."""


class NotFoundError(RisklineError):
    pass


class ConflictError(RisklineError):
    """The request does not fit the present state."""


class BusyError(RisklineError):
    """Too much at once; a later retry may succeed."""

    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class UnavailableError(RisklineError):
    """A part that the request needs is not working."""
