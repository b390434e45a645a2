"""Predictive mean matching, as the published projection pursuit forest fills its gaps."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from riskline_models.numeric import Floats, Integers
from riskline_models.preparation.joint import sample_rows
from riskline_models.scorers.imputation import Matching

_MOST_DONORS = 2_000
_RIDGE = 1e-6


def fit_matching(values: Floats, evidence: Integers, seed: int) -> Matching:
    """Regress every column on the others, since any may be empty at scoring time."""
    values = values[sample_rows(values, seed)]
    is_known, width = ~np.isnan(values), values.shape[1]
    means = np.nansum(values, axis=0) / np.maximum(is_known.sum(axis=0), 1)
    centred = np.where(is_known, values - means, 0.0)
    scales = np.sqrt((centred**2).sum(axis=0))
    scales[scales == 0] = 1.0
    design = np.column_stack([centred / scales, np.full(len(values), len(values) ** -0.5)])
    gram = design.T @ design + _RIDGE * np.eye(width + 1)
    complete = np.linalg.inv(gram)
    coefficients = np.zeros((width, width))
    predictions, donations = np.zeros((2, width, min(len(values), _MOST_DONORS)))
    for column in range(width):
        donors = np.flatnonzero(is_known[:, column])
        if not donors.size:
            continue
        # A row of the inverse holds that column's regression on all the others.
        row = complete[column]
        if len(donors) < len(values):
            lacking = design[~is_known[:, column]]
            row = np.linalg.solve(gram - lacking.T @ lacking, np.eye(width + 1)[column])
        coefficients[column] = -row[:width] / row[column] * scales[column] / scales
        coefficients[column, column] = 0.0
        predicted = (centred @ coefficients[column])[donors]
        spread = np.linspace(0, len(donors) - 1, donations.shape[1]).round().astype(np.int64)
        order = np.argsort(predicted, kind="stable")[spread]
        predictions[column], donations[column] = predicted[order], values[donors[order], column]
    return Matching(means, coefficients, predictions, donations, evidence)


class PredictiveMeanMatching(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill each NaN with the value of the training row whose predicted value is nearest.

    >>> PredictiveMeanMatching().fit_transform([[1, 10], [2, 20], [3, 30], [2.9, np.nan]])[3]
    array([ 2.9, 30. ])
    """

    def __init__(self, *, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        matrix = self._validated(X, reset=True)
        self.step_ = fit_matching(matrix, np.empty(0, np.int64), self.random_state)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.step_.apply(self._validated(X, reset=False))

    def _validated(self, X: ArrayLike, *, reset: bool) -> Floats:
        matrix = validate_data(
            self, X, dtype=np.float64, order="C", ensure_all_finite="allow-nan", reset=reset
        )
        return np.asarray(np.require(matrix, requirements="W"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
