"""The training distribution of each field and of the score, which drift is measured against."""

from typing import Any

import numpy as np

from riskline_models.numeric import Floats, Integers
from riskline_models.schema import Schema

Histogram = dict[str, Any]
"""`edges` or `levels`; the `shares` of all rows in each bin, the share of `gaps`, and `rows`, which
is the effective number where rows are weighted.
Bin i of a number holds the values above edge i - 1, up to and including edge i."""

_BINS = 10
_ROWS_PER_BIN = 20
_ROWS_FOR_EDGES = 20_000
OTHER_LEVELS = "(other)"


def describe_distribution(
    schema: Schema, values: Floats, probabilities: Floats, weights: Floats | None = None
) -> dict[str, Any]:
    """`weights` undo oversampling, or else ordinary traffic would look like drift."""
    fields = {}
    for field, column in zip(schema.fields, values.T, strict=True):
        levels = [*field.levels, *[OTHER_LEVELS] * field.open]
        bins = {"levels": levels} if field.type == "level" else {"edges": _edges(column)}
        fields[field.name] = _filled(bins, column, weights)
    score = _filled({"edges": _edges(probabilities)}, probabilities, weights)
    return {"fields": fields, "score": score}


def count_fields(distribution: dict[str, Any], values: Floats) -> dict[str, Integers]:
    """Bin rows of `Encoded.values` as training's were. Each field's last count is its gaps."""
    fields = zip(distribution["fields"].items(), values.T, strict=True)
    return {name: count_bins(histogram, column) for (name, histogram), column in fields}


def count_bins(histogram: Histogram, column: Floats, weights: Floats | None = None) -> Integers:
    """Return the count in each of the histogram's bins, and then the count of gaps."""
    column = np.ascontiguousarray(column)
    if "levels" in histogram:
        bins, size = column, len(histogram["levels"])
    else:
        bins, size = np.zeros(len(column), np.uint8), len(histogram["edges"]) + 1
        for edge in histogram["edges"]:
            bins += column > edge
    places = np.where(np.isnan(column), size, bins).astype(np.int64)
    return np.asarray(np.bincount(places, weights, size + 1))


def _edges(column: Floats) -> list[float]:
    """Deciles, each moved halfway to the next value so that it is nobody's own."""
    spaced = column[:: len(column) // _ROWS_FOR_EDGES + 1]
    present = np.sort(spaced[~np.isnan(spaced)])
    distinct = np.unique(present)
    bins = min(max(len(present) // _ROWS_PER_BIN, 2), _BINS)
    if len(distinct) < 2:
        return []
    below = np.searchsorted(distinct, present[np.arange(1, bins) * len(present) // bins])
    below = np.unique(np.minimum(below, len(distinct) - 2))
    return list(((distinct[below] + distinct[below + 1]) / 2).tolist())


def _filled(bins: Histogram, column: Floats, weights: Floats | None) -> Histogram:
    counts = count_bins(bins, column, weights)
    *shares, gaps = (counts / counts.sum()).tolist()
    rows = (
        len(column) if weights is None else round(float(weights.sum() ** 2 / (weights @ weights)))
    )
    return bins | {"shares": shares, "gaps": gaps, "rows": rows}
