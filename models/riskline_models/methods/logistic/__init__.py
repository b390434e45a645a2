"""Logistic regression (Nugroho, Handoyo and Akri 2018, doi:10.11591/ijece.v8i1.pp333-343)."""

import numpy as np

from riskline_models.catalog.logistic import LogisticParameters
from riskline_models.methods.base import Method
from riskline_models.methods.logistic.penalised import fit_penalised
from riskline_models.numeric import Floats, Integers
from riskline_models.scorers.base import Scorer


class LogisticClassifier(LogisticParameters, Method):
    def _fit(self, X: Floats, y: Integers, groups: Integers | None) -> Scorer:
        self.fit_ = fit_penalised(
            X,
            y,
            groups,
            columns=range(X.shape[1]),
            code_counts=self.code_counts_,
            ordinal=np.array(self.scales or [""] * X.shape[1]) == "ordinal",
            penalty=self.penalty or None,
            smooth=self.smooth,
        )
        return self.fit_.scorer
