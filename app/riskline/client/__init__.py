"""A typed client for a Riskline server. It loads none of the service, and no data frame library."""

from riskline.client._client import Client
from riskline.client._errors import ApiError, ClientError, JobError, UncertainError
from riskline.client._types import Dataset, Job, Model, Note, Prediction, Reason, Receipt

__all__ = [
    "ApiError",
    "Client",
    "ClientError",
    "Dataset",
    "Job",
    "JobError",
    "Model",
    "Note",
    "Prediction",
    "Reason",
    "Receipt",
    "UncertainError",
]
