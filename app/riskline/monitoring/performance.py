"""How the predictions that count compare with their labels."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from riskline.outcomes.labelling import TIERS, labels_between
from riskline.outcomes.policy import DAY
from riskline.outcomes.tables import Label
from riskline.outcomes.versions import LogReader
from riskline_models.evaluation import metrics, subgroups
from riskline_models.evaluation.points import metrics_at
from riskline_models.evaluation.sample import Metric, Sample
from riskline_models.numeric import Integers

MOST_CASES = 100_000
_LATEST_CASES = 2_000
_COLUMNS = ("version", "at", "probability", "event", "subject_hash", "subgroups")
_METRICS = (
    *("auc", "pr_auc", "brier", "calibration_slope", "calibration_intercept"),
    *("prevalence", "mean_probability"),
)


@dataclass(frozen=True)
class Labelled:
    sample: Sample
    versions: Integers
    days: Integers
    subgroups: np.ndarray[Any, Any]

    def take(self, rows: Any) -> Sample:
        """Groups are numbered anew, or each small part would pay for all of them."""
        whole = self.sample
        groups = None if whole.groups is None else _groups(whole.groups[rows])
        return Sample(whole.y[rows], whole.scores[rows], groups)


def load_period(
    session: Session, model: str, versions: Collection[int], first: str, last: str, count: int
) -> Labelled:
    """Load all `count` labels between two prediction ids, or a random sample if they are many."""
    tier = min(math.ceil(math.log2(max(count / MOST_CASES, 1))), TIERS - 1)
    return _load(session, labels_between(model, versions, first, last, tier))


def load_latest(session: Session, model: str, version: int) -> Labelled:
    """Load about the last 2,000 labels; half of them are in the lowest tier."""
    lowest = select(Label.prediction_id).where(
        Label.model == model, Label.version == version, Label.tier == 0
    )
    newest_first = lowest.order_by(Label.prediction_id.desc())
    first = session.scalar(newest_first.offset(_LATEST_CASES // 2).limit(1))
    return _load(session, labels_between(model, [version], first or ""))


def _load(session: Session, conditions: list[ColumnElement[bool]]) -> Labelled:
    query = select(*(getattr(Label, name) for name in _COLUMNS)).where(*conditions)
    with session.connection().execute(query) as result:
        rows = result.cursor.fetchall()  # Plain tuples: wrapping them takes as long as the query.
    table = np.array(rows, [(name, object if name == "subgroups" else float) for name in _COLUMNS])
    sample = Sample(
        table["event"].copy(), table["probability"].copy(), _groups(table["subject_hash"])
    )
    days = (table["at"] // DAY).astype(np.int64)
    return Labelled(sample, table["version"].astype(np.int64), days, table["subgroups"])


def _groups(subjects: Any) -> Integers | None:
    """One record's cases are not independent of each other."""
    distinct, codes = np.unique(subjects, return_inverse=True)
    return codes if len(distinct) < len(subjects) else None


def measure(sample: Sample) -> dict[str, Metric]:
    return {name: metrics.METRICS[name](sample) for name in _METRICS}


def measure_subgroups(
    reader: LogReader, labelled: Labelled, version: int, threshold: float
) -> list[dict[str, Any]]:
    rows = np.flatnonzero(labelled.versions == version)
    sample = labelled.take(rows)
    if not sample.has_both_outcomes:
        return []
    values = np.frombuffer(b"".join(labelled.subgroups[rows].tolist())).reshape(len(rows), -1)
    columns = []
    for position, column in zip(reader.subgroups, values.T, strict=True):
        field = reader.schema.fields[position]
        partition = subgroups.partition_field(field, np.ascontiguousarray(column))
        groups = subgroups.measure_groups(sample, partition, np.array([threshold]))
        for group in groups:
            if points := group.pop("points", None):
                at_cut = metrics_at(points | {"thresholds": [threshold]}, threshold)
                group["metrics"] |= {name: at_cut[name] for name in ("sensitivity", "specificity")}
        columns.append({"column": field.name, "groups": groups})
    return columns
