"""ANOVA-ranked, bootstrapped components (Toleva 2025, doi:10.11591/ijict.v14i3.pp1136-1145)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from riskline_models.catalog import resolve_params, tunable_names
from riskline_models.catalog.anova_pca import AnovaPCAParameters
from riskline_models.errors import TrainingError
from riskline_models.methods.anova_pca.selection import Selection, contenders, select
from riskline_models.methods.base import Method
from riskline_models.numeric import Floats, Integers
from riskline_models.scorers.base import Chain, Scorer

_COMPONENTS_SHOWN = 30


class AnovaPCAClassifier(AnovaPCAParameters, Method):
    def _fit(self, X: Floats, y: Integers, groups: Integers | None) -> Scorer:
        self.selection_, chosen = select(self, X, y, groups)
        classifier = contenders(self)[self.selection_.classifier]
        return Chain((self.selection_.step,), classifier.fit(chosen, y))

    @property
    def contains_training_rows(self) -> bool:
        return self.selection_.classifier == "svm" and not self.random_features

    def diagnostics(self) -> dict[str, Any]:
        return _describe(self.selection_, self.scoring)


class AnovaPCASelector(
    AnovaPCAParameters,
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """The chosen components, as a step before any method. After fitting, `step_` is all of it."""

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        self.fit_transform(X, y, groups)
        return self

    def fit_transform(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        """Unlike `transform`, keep a row's own label out of its many-level columns' encoding."""
        params = {name: getattr(self, name) for name in tunable_names(self.name)}
        resolve_params(self.name, "default", params)
        matrix, labels = validate_data(self, X, y, dtype=np.float64, order="C")
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise TrainingError("The target has one class only; ranking components needs two.")
        matrix = np.require(matrix, requirements="W")
        group_codes = None if groups is None else np.unique(groups, return_inverse=True)[1]
        self.selection_, chosen = select(self, matrix, codes, group_codes)
        self.step_ = self.selection_.step
        self._n_features_out = chosen.shape[1]
        return chosen

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        matrix = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return self.step_.apply(np.require(matrix, requirements="W"))

    def diagnostics(self) -> dict[str, Any]:
        return _describe(self.selection_, self.scoring)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _describe(selection: Selection, scoring: str) -> dict[str, Any]:
    count = len(selection.step.axes)
    table = {
        "title": "Principal components, in the order taken",
        "columns": ["Component", "ANOVA F", "Share of variance", "Kept"],
        "rows": [
            [
                f"PC{component + 1}",
                float(selection.f_values[component]),
                float(selection.variance_shares[component]),
                "yes" if rank < count else "no",
            ]
            for rank, component in enumerate(selection.ranked[:_COMPONENTS_SHOWN])
        ],
        "note": "The ranking saw every training row, so the bootstrap scores are optimistic.",
    }
    series = [
        {"name": name, "x": list(scores), "y": list(scores.values())}
        for name, scores in selection.scores.items()
        if scores
    ]
    chart = {
        "title": "Bootstrap search",
        "kind": "line",
        "x_label": "Components",
        "y_label": "AUC" if scoring == "auc" else "Accuracy",
        "series": series,
    }
    facts = {
        "Components kept": f"{count} of {len(selection.ranked)}",
        "Classifier": selection.classifier,
    }
    return {"facts": facts, "tables": [table], "charts": [chart] if series else []}
