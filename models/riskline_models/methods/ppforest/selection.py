"""Column selection by the chi-square test of independence."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from riskline_models.numeric import Floats, Integers, Mask

_BINS = 10
_ROWS_PER_BIN = 10


class ChiSquare(NamedTuple):
    statistics: Floats
    degrees: Integers
    p_values: Floats

    def kept(self, significance: float) -> Mask:
        """Mark the columns that depend on the target or, if none does, the nearest to it."""
        dependent = self.p_values < significance
        return dependent if dependent.any() else self.p_values == self.p_values.min()


def chi_square(X: Floats, y: Integers, code_counts: Integers) -> ChiSquare:
    """Test each column against classes 0, 1, ... Numbers are first cut at their deciles."""
    classes = int(y.max()) + 1
    bins = min(max(len(X) // _ROWS_PER_BIN, 2), _BINS)
    statistics, degrees = np.zeros(X.shape[1]), np.zeros(X.shape[1], dtype=np.int64)
    for column, values in enumerate(X.T):
        codes = values.astype(np.int64) if code_counts[column] else _bin(values, bins)
        cells = np.bincount(codes * classes + y, minlength=(codes.max() + 1) * classes)
        table = cells.reshape(-1, classes)
        table = table[table.any(axis=1)]
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(X)
        statistics[column] = ((table - expected) ** 2 / expected).sum()
        degrees[column] = (len(table) - 1) * (classes - 1)
    return ChiSquare(statistics, degrees, np.where(degrees > 0, chdtrc(degrees, statistics), 1.0))


def _bin(values: Floats, bins: int) -> Integers:
    ordered = np.sort(values)
    edges = np.unique(ordered)
    if len(edges) > bins:
        edges = ordered[np.arange(1, bins) * len(values) // bins - 1]
    return np.searchsorted(edges, values)


class ChiSquareSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Keep the columns whose independence of the target is rejected at `significance`.

    `code_counts` gives each column's number of level codes, or 0 for a number. After fitting,
    `test_` has each column's statistic, degrees of freedom and p-value.
    """

    def __init__(
        self, significance: float = 0.05, code_counts: tuple[int, ...] | None = None
    ) -> None:
        self.significance = significance
        self.code_counts = code_counts

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if not 0 < self.significance < 1:
            raise ValueError(f"significance must be between 0 and 1, not {self.significance}.")
        matrix, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        counts = np.array(self.code_counts or [0] * matrix.shape[1])
        self.test_ = chi_square(matrix, np.unique(labels, return_inverse=True)[1], counts)
        return self

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.test_.kept(self.significance)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
