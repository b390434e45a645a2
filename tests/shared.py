"""Access to what the tests need from outside the repository."""

import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("RISKLINE_SHARED", Path(__file__).parents[2] / "shared"))
TELCO = "WA_Fn-UseC_-Telco-Customer-Churn"


def require(present, what):
    """Skip where something optional is absent; in CI nothing is optional."""
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")


def shared_file(relative):
    path = SHARED / relative
    require(path.exists(), f"{relative} in the folder that RISKLINE_SHARED names")
    return path


def data_file(name):
    return shared_file(f"data/{name}.csv.gz")
