"""An estimate as the report shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from riskline_models.methods.logistic.design import Term
from riskline_models.methods.logistic.inference import MAX_LEVELS, Estimate, Test

_LARGEST_EXPONENT = 700
_LEVELS_LISTED = 3


@dataclass(frozen=True)
class Tables:
    column_names: Sequence[str]
    level_names: Sequence[Sequence[str]] | None
    significance: float
    vif_limit: float

    def odds_ratios(self, estimate: Estimate, title: str, note: str) -> dict[str, Any]:
        reach = stats.norm.isf(self.significance / 2)
        rows = []
        for index, (name, against, unit) in enumerate(self._effects(estimate), start=1):
            if np.isinf(estimate.inflation[index]):
                continue
            value = float(estimate.effects[index] / unit)
            error = float(np.sqrt(estimate.covariance[index, index]) / unit)
            wald = Test((value / error) ** 2 if error else 0.0, 1)
            ratios = [_exp(value + side * reach * error) for side in (0, -1, 1)]
            inflation = float(estimate.inflation[index])
            rows.append([name, against, *ratios, value, error, wald.statistic, wald.p, inflation])
        note += (
            f" Intervals are {100 * (1 - self.significance):g}%. Levels with one outcome only, or"
            f" beyond the {MAX_LEVELS} commonest, are pooled."
        )
        if estimate.is_clustered:
            note += " Standard errors allow for rows that belong to one group."
        columns = ["Term", "Against", "Odds ratio", "Low", "High", "Coefficient"]
        columns += ["Standard error", "Wald", "p", "VIF"]
        return {"title": title, "columns": columns, "rows": rows, "note": note}

    def tests(self, estimate: Estimate, title: str) -> dict[str, Any]:
        tests = [
            ("Whole model (likelihood-ratio G)", estimate.likelihood_ratio),
            ("Lack of fit (Hosmer-Lemeshow)", estimate.hosmer_lemeshow),
            *((f"{self.column_names[key]} (Wald)", test) for key, test in estimate.wald.items()),
        ]
        note = "A small p for lack of fit means that straight lines miss something."
        if estimate.is_clustered:
            note += " The first two tests treat the rows of one group as independent."
        return {
            "title": title,
            "columns": ["Test", "Chi-square", "Degrees of freedom", "p"],
            "rows": [
                [name, test.statistic, test.freedom, test.p]
                for name, test in tests
                if test.freedom > 0
            ],
            "note": note,
        }

    def facts(self, estimate: Estimate) -> dict[str, Any]:
        names = np.array([name for name, _, _ in self._effects(estimate)], dtype=np.str_)
        aliased = np.isinf(estimate.inflation[1:])
        collinear = ~aliased & (estimate.inflation[1:] > self.vif_limit)
        facts = {
            "Newton-Raphson steps": estimate.steps,
            f"Collinear terms (VIF above {self.vif_limit:g})": ", ".join(names[collinear]),
            "Terms that repeat earlier ones, so have no odds ratio": ", ".join(names[aliased]),
        }
        return {label: value for label, value in facts.items() if value}

    def names(self, columns: Sequence[int]) -> str:
        return ", ".join(self.column_names[column] for column in columns) or "none"

    def _effects(self, estimate: Estimate) -> Iterator[tuple[str, str, float]]:
        """Each effect's name, what it is compared with, and how many units it spans."""
        for term in estimate.terms:
            name = self.column_names[term.column]
            if term.point_of_code is None:
                yield name, "one unit less", float(np.ptp(term.knots))
            else:
                reference = self._levels(term, 0)
                for point in range(1, term.size + 1):
                    yield f"{name} = {self._levels(term, point)}", reference, 1.0

    def _levels(self, term: Term, point: int) -> str:
        known = self.level_names[term.column] if self.level_names else ()
        codes = np.flatnonzero(term.point_of_code == point)
        listed = [known[c] if c < len(known) else f"level {c}" for c in codes[:_LEVELS_LISTED]]
        more = len(codes) - len(listed)
        return " or ".join([*listed, f"{more} more"] if more else listed)


def _exp(value: float) -> float | None:
    """None where the unit is so far from the column's range that the ratio overflows."""
    return float(np.exp(value)) if abs(value) < _LARGEST_EXPONENT else None
