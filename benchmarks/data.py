"""The public data sets that benchmarks use, and the split that the peers were measured on."""

import os
from dataclasses import dataclass
from pathlib import Path

import polars as pl

SHARED = Path(os.environ.get("RISKLINE_SHARED", Path(__file__).parents[2] / "shared"))


@dataclass(frozen=True)
class DataSet:
    file: str
    target: str
    positive: str
    id_column: str | None = None

    @property
    def path(self) -> Path:
        return data_path(self.file)


SETS = {
    "telco": DataSet("WA_Fn-UseC_-Telco-Customer-Churn", "Churn", "Yes", "customerID"),
    "mlc": DataSet("modeldata_mlc_churn", "churn", "yes"),
    "cell2cell": DataSet("cell2celltrain", "Churn", "Yes", "CustomerID"),
    "natality": DataSet("natality2014_preterm_antenatal", "preterm", "1"),
    "brfss": DataSet("CVD_cleaned", "Heart_Disease", "Yes"),
    "framingham": DataSet("framingham", "TenYearCHD", "1"),
}


def data_path(name: str) -> Path:
    return SHARED / "data" / f"{name}.csv.gz"


def split(frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the training rows and the test rows, which are every fifth."""
    is_test = pl.int_range(pl.len()) % 5 == 4
    return frame.filter(~is_test), frame.filter(is_test)
