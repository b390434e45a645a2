"""What every method shares: validation, labels, and prediction through its exported scorer."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from riskline_models.catalog import resolve_params, tunable_names
from riskline_models.catalog.base import Parameters
from riskline_models.errors import TrainingError
from riskline_models.numeric import Floats, Integers
from riskline_models.scorers.base import Scorer


class Method(Parameters, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Subclass as `class Forest(ForestParameters, Method)` and implement `_fit`.

    `X` holds numbers and level codes (see `code_counts`), without gaps. After fitting,
    `scorer_` is the whole model, and `diagnostics()` is what the report shows of it.
    """

    multiclass: ClassVar[bool] = False

    def _fit(self, X: Floats, y: Integers, groups: Integers | None) -> Scorer:
        """Fit on classes 0, 1, ...; inner splits keep rows of one group together."""
        raise NotImplementedError

    def diagnostics(self) -> dict[str, Any]:
        """Describe the fit in plain JSON values that hold no training row."""
        return {}

    @property
    def contains_training_rows(self) -> bool:
        return False

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        resolve_params(
            self.name, "default", {n: getattr(self, n) for n in tunable_names(self.name)}
        )
        matrix, labels = validate_data(
            self, X, y, dtype=np.float64, order="C", force_writeable=True
        )
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise TrainingError("The target has one class only; a model needs two.")
        if len(self.classes_) > 2 and not self.multiclass:
            raise TrainingError("Only binary classification is supported. The target has more.")
        self.code_counts_ = np.array(self.code_counts or [0] * matrix.shape[1], dtype=np.int64)
        group_codes = None if groups is None else np.unique(groups, return_inverse=True)[1]
        self.scorer_ = self._fit(matrix, codes, group_codes)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        matrix = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return self.scorer_.probabilities(np.require(matrix, requirements="W"))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.multiclass
        return tags
