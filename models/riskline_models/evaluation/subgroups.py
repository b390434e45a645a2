"""Results by subgroup, with cells too small to publish left out."""

import re
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from riskline_models.evaluation import metrics
from riskline_models.evaluation.points import count_at
from riskline_models.evaluation.sample import Sample
from riskline_models.numeric import Floats, Integers
from riskline_models.schema import Field, Schema

if TYPE_CHECKING:
    import polars as pl

SMALLEST_CELL = 11

_DEFAULT_COLUMNS = 4
_MOST_GROUPS = 20
_FEW_NUMBERS = 6
_PERSONAL = frozenset({"sex", "gender", "male", "female", "age", "race", "ethnicity", "senior"})
_METRICS = ("auc", "brier", "prevalence", "mean_probability")
_EMPTY, _RARE = "(empty)", "(rarer values)"

Partition = tuple[Integers, list[str]]
"""Each row's code, and the codes' labels."""


def default_columns(schema: Schema) -> list[str]:
    """Prefer what describes a person, then what the model relies on most."""

    def priority(field: Field) -> tuple[bool, float]:
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", field.name)}
        return words.isdisjoint(_PERSONAL), -field.reliance

    fields = sorted((field for field in schema.fields if not field.open), key=priority)
    return [field.name for field in fields[:_DEFAULT_COLUMNS]]


def partition_field(field: Field, column: Floats) -> Partition:
    if field.type != "level":
        return _partition_numbers(column, "days ago" if field.type == "date" else field.unit)
    labels = [*field.levels, _RARE, _EMPTY]
    return np.nan_to_num(column, nan=len(labels) - 1).astype(np.int64), labels


def partition_column(series: "pl.Series") -> Partition:
    """Split by a column that is not one of the model's fields."""
    from riskline_models.preparation.columns import read_column

    column = read_column(series)  # Numbers and dates may be text, beside words for a gap.
    if series.n_unique() > _MOST_GROUPS and (series.dtype.is_numeric() or column.type == "number"):
        return _partition_numbers(series.cast(float, strict=False).to_numpy(), "")
    text = series.cast(str)
    if series.dtype.is_temporal() or column.type == "date":
        text = text.str.slice(0, 4)
    text = text.fill_null(_EMPTY)
    keys = text.str.to_lowercase()
    codes = keys.rank("dense").to_numpy().astype(np.int64) - 1
    return codes, text.gather(np.unique(codes, return_index=True)[1]).to_list()


def measure_groups(
    sample: Sample, partition: Partition, thresholds: Floats
) -> list[dict[str, Any]]:
    codes, labels = _pool_rare(*partition)
    cells = np.array([np.bincount(codes, side, len(labels)) for side in (sample.y, 1 - sample.y)])
    sizes = cells.sum(axis=0)
    shown = cells.min(axis=0) >= SMALLEST_CELL
    hidden = ~shown & (sizes > 0)
    if shown.any() and hidden.any() and cells[:, hidden].sum(axis=1).min() < SMALLEST_CELL:
        # Subtracting the shown groups from the total would give the hidden cell away.
        host = int(np.where(shown, sizes, np.inf).argmin())
        codes = np.where(hidden[codes], host, codes)
        labels[host] += ", with the suppressed rows"
    groups: list[dict[str, Any]] = []
    for code in np.flatnonzero(sizes).tolist():
        if hidden[code]:
            why = f"Fewer than {SMALLEST_CELL} rows with the event, or without it."
            groups.append({"label": labels[code], "suppressed": why})
            continue
        part = sample.take(np.flatnonzero(codes == code))
        points = count_at(part, thresholds)
        del points["thresholds"]  # All groups share them.
        groups.append(
            {
                "label": labels[code],
                "rows": part.rows,
                "events": part.events,
                "metrics": {name: metrics.METRICS[name](part) for name in _METRICS},
                "points": points,
            }
        )
    return groups


def _pool_rare(codes: Integers, labels: list[str]) -> Partition:
    """A rare value may name someone, so not even its label is kept."""
    sizes = np.bincount(codes, minlength=len(labels))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]).tolist()
    kept = [code for code in largest if sizes[code] >= SMALLEST_CELL and labels[code] != _RARE]
    recoded = np.full(len(labels), len(kept))
    recoded[kept] = np.arange(len(kept))
    return recoded[codes], [*(labels[code] for code in kept), _RARE]


def _partition_numbers(column: Floats, unit: str) -> Partition:
    present = np.sort(column[~np.isnan(column)])
    distinct = np.unique(present)
    if len(distinct) <= _FEW_NUMBERS:
        edges, labels = distinct[1:], [f"{value:.10g}" for value in distinct]
    else:
        quartiles = present[np.arange(1, 4) * len(present) // 4]
        quartiles = np.maximum(quartiles, distinct[1])
        decimals = 1 - int(np.floor(np.log10(np.ptp(quartiles) or np.ptp(distinct))))
        edges = np.unique(quartiles.round(decimals))
        names = [f"{edge:.10g}" for edge in edges]
        between = (f"{low} to under {high}" for low, high in pairwise(names))
        labels = [f"under {names[0]}", *between, f"{names[-1]} or more"]
    codes = np.where(np.isnan(column), len(labels), np.searchsorted(edges, column, side="right"))
    return codes, [*(f"{label} {unit}".rstrip() for label in labels), _EMPTY]
