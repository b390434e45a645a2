"""Logistic regression (Nugroho, Handoyo and Akri 2018, doi:10.11591/ijece.v8i1.pp333-343)."""

from typing import Any

import numpy as np

from riskline_models.catalog.logistic import LogisticParameters
from riskline_models.methods.base import Method
from riskline_models.methods.logistic.design import export
from riskline_models.methods.logistic.inference import Estimate, NoEstimateError, estimate
from riskline_models.methods.logistic.penalised import PenalisedFit, fit_penalised
from riskline_models.methods.logistic.tables import Tables
from riskline_models.numeric import Floats, Integers
from riskline_models.scorers.base import Scorer

_Rows = tuple[Floats, Integers, Integers | None]


class LogisticClassifier(LogisticParameters, Method):
    """Where maximum likelihood has no answer, the model is a ridge fit and diagnostics say why.

    The unpenalised fit is made only when the model or `diagnostics()` needs it. Until then the
    estimator refers to the training matrix; a pickle of it never does.
    """

    def _fit(self, X: Floats, y: Integers, groups: Integers | None) -> Scorer:
        self._untested: _Rows | None = (X, y, groups) if self.inference else None
        self._full: Estimate | None = None
        self._refit: Estimate | None = None
        self._penalised: PenalisedFit | None = None
        self._failure = ""
        self._columns = list(range(X.shape[1]))
        if self.select or self.penalty == 0:
            self._test(X, y, groups)
        if self._full and self.select:
            tests = self._full.wald.items()
            passed = [c for c, test in tests if test.p is not None and test.p < self.significance]
            self._refit = estimate(X, y, groups, passed, self.code_counts_)
            self._columns = sorted(passed + self._full.separating)
        if self._full and self.penalty == 0 and not self._full.separating:
            final = self._refit or self._full
            return export(final.terms, final.effects, self.code_counts_)
        self._penalised = fit_penalised(
            X,
            y,
            groups,
            columns=self._columns,
            code_counts=self.code_counts_,
            ordinal=np.array(self.scales or [""] * X.shape[1]) == "ordinal",
            penalty=self.penalty or None,
            smooth=self.smooth and self.penalty != 0,
        )
        return self._penalised.scorer

    def _test(self, X: Floats, y: Integers, groups: Integers | None) -> None:
        self._untested = None
        try:
            self._full = estimate(X, y, groups, range(X.shape[1]), self.code_counts_)
        except NoEstimateError as error:
            self._failure = str(error)

    def diagnostics(self) -> dict[str, Any]:
        if self._untested:
            self._test(*self._untested)
        names = self.column_names or [f"x{column}" for column in range(self.n_features_in_)]
        writer = Tables(names, self.level_names, self.significance, self.vif_limit)
        facts: dict[str, Any] = {"Fit": "ridge" if self._penalised else "maximum likelihood"}
        note = "From an unpenalised fit of straight lines"
        note += ", not from the ridge model that scores." if self._penalised else "."
        if self._penalised:
            facts["Effective degrees of freedom"] = round(self._penalised.degrees_of_freedom, 1)
            facts["Columns with a curved effect"] = writer.names(self._penalised.curved_columns)
        if self._failure:
            facts["No odds ratios"] = self._failure
        if self._full and self._full.separating:
            facts["Perfect separation"] = (
                f"Some values of {writer.names(self._full.separating)} come with one outcome "
                "only (or lie extremely far out), so the tables give no odds ratio. Check that "
                "they are right, and known before the outcome."
            )
        if self._refit:
            facts["Columns kept"] = writer.names(self._columns)
        tables = []
        if self._full and self.inference:
            facts |= writer.facts(self._full)
            tables += [writer.odds_ratios(self._full, "Odds ratios", note)]
            tables += [writer.tests(self._full, "Tests")]
        if self._refit and self.inference:
            note += " These columns were picked for their small p, which flatters it."
            tables += [writer.odds_ratios(self._refit, "Odds ratios after the refit", note)]
            tables += [writer.tests(self._refit, "Tests after the refit")]
        return {
            "facts": facts,
            "tables": [table for table in tables if table["rows"]],
            "warnings": [facts[k] for k in ("No odds ratios", "Perfect separation") if k in facts],
        }

    def __getstate__(self) -> Any:
        if rows := getattr(self, "_untested", None):
            self._test(*rows)
        return super().__getstate__()
