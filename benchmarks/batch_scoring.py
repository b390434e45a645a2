"""A million-row CSV scored to CSV: `riskline score` against pandas and a scikit-learn pipeline.

Both sides are whole processes, start-up included, with a logistic model of the same table.
"""

import gzip
import os
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from benchmarks.data import SETS

ROWS = 1_000_000
ROUNDS = 3

TELCO = SETS["telco"]
RISKLINE = str(Path(sys.executable).with_name("riskline"))
PEER_TRAIN = """
import sys, joblib, pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
table = pd.read_csv(sys.argv[1], na_values=" ", index_col="customerID")
y = table.pop("Churn") == "Yes"
numbers = make_pipeline(SimpleImputer(), StandardScaler())
columns = make_column_transformer(
    (numbers, make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore"),
)
joblib.dump(make_pipeline(columns, LogisticRegression(max_iter=1000)).fit(table, y), sys.argv[2])
"""
PEER_SCORE = """
import sys, joblib, pandas as pd
table = pd.read_csv(sys.argv[2], na_values=" ")
probability = joblib.load(sys.argv[1]).predict_proba(table)[:, 1]
pd.DataFrame({"id": table.customerID, "probability": probability}).to_csv(sys.argv[3], index=False)
"""
# A child's peak memory starts at its parent's, so a small process does the measuring.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def measure(*command: str) -> list[float]:
    """Return seconds, CPU seconds and peak megabytes."""
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, *command])
    return [float(figure) for figure in printed.split()]


def write_records(path: Path, rows: int) -> None:
    """Repeat the table's rows under new ids."""
    header, *lines = gzip.decompress(TELCO.path.read_bytes()).splitlines(keepends=True)
    with path.open("wb") as file:
        file.write(header)
        for number, line in enumerate(islice(cycle(lines), rows)):
            file.write(b"C%09d," % number + line.partition(b",")[2])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        records, bundle, pipeline, out = (
            str(Path(folder, name)) for name in ("in.csv", "bundle", "pipeline", "out.csv")
        )
        # Both sides start from compiled bytecode, as they do once installed.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = folder
        write_records(Path(records), ROWS)
        recipe = ("--target", TELCO.target, "--id", "customerID", "--method", "logistic")
        measure(RISKLINE, "train", str(TELCO.path), *recipe, "--out", bundle)
        measure(sys.executable, "-c", PEER_TRAIN, str(TELCO.path), pipeline)
        sides = {
            "Riskline": (RISKLINE, "score", bundle, records, "--out", out),
            "pandas and scikit-learn": (sys.executable, "-c", PEER_SCORE, pipeline, records, out),
        }
        rounds = [[measure(*command) for command in sides.values()] for _ in range(ROUNDS)]
    print(f"| {ROWS:,} rows, median of {ROUNDS} | Seconds | CPU seconds | Peak MB |")
    print("|---|---|---|---|")
    for name, runs in zip(sides, zip(*rounds, strict=True), strict=True):
        seconds, cpu, peak = map(median, zip(*runs, strict=True))
        print(f"| {name} | {seconds:.2f} | {cpu:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
