"""What a model does about empty fields, in training and in scoring."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riskline_models.numeric import Floats, Integers
from riskline_models.preparation.joint import fit_joint, sample_rows
from riskline_models.preparation.matching import fit_matching
from riskline_models.recipe import Imputation
from riskline_models.schema import Schema
from riskline_models.scorers.base import Chain, Scorer
from riskline_models.scorers.imputation import (
    AVERAGE,
    COMMONEST,
    DRAW,
    Imputing,
    Joint,
    Matching,
    mark_gaps,
)

FEWEST_GAPS = 50
_FEWEST_GROUPS = 5


@dataclass(frozen=True)
class GapPlan:
    schema: Schema
    """With `gap_is_evidence` set."""
    imputer: Joint | Matching

    @property
    def contains_training_rows(self) -> bool:
        return isinstance(self.imputer, Matching)

    @property
    def shared(self) -> dict[str, Any]:
        """Describe the columns of `fill` for `catalog.create_estimator`."""
        fields = self.schema.fields
        marked = [field.name for field in fields if field.gap_is_evidence]
        levels = [
            field.levels + ("(rare)",) * (field.code_count - len(field.levels)) for field in fields
        ]
        return {
            "code_counts": self.schema.code_counts + (2,) * len(marked),
            "scales": tuple(field.scale for field in fields) + ("nominal",) * len(marked),
            "column_names": (*self.schema.names, *(f"{name} is empty" for name in marked)),
            "level_names": tuple(levels) + (("no", "yes"),) * len(marked),
        }

    def fill(self, values: Floats) -> Floats:
        """Return a method's matrix: the fields without gaps, then marks of gaps that count."""
        values = np.ascontiguousarray(values)
        if isinstance(self.imputer, Matching):
            return self.imputer.apply(values)
        filled = values
        if (gapped := np.flatnonzero(np.isnan(values).any(axis=1))).size:
            # The likeliest level every time would make that level commoner than it is.
            ways = np.where(self.schema.code_counts, self._ways, AVERAGE)
            filled = values.copy()
            filled[gapped] = self.imputer.complete(values[gapped], ways, self.imputer.quantiles)
        return mark_gaps(filled, values, _evidence(self.schema))

    def wrap(self, scorer: Scorer) -> Scorer:
        """Turn a scorer of `fill`'s columns into one that takes `Encoded.values`."""
        if isinstance(self.imputer, Matching):
            return Chain((self.imputer,), scorer)
        return Imputing(self.imputer, self._ways, _evidence(self.schema), scorer)

    @property
    def _ways(self) -> Integers:
        """A gap that is evidence is filled as it was in training, where its meaning was learnt."""
        ways = [
            (COMMONEST if field.code_count else AVERAGE) if field.gap_is_evidence else DRAW
            for field in self.schema.fields
        ]
        return np.array(ways, np.int64)


def fit_gaps(
    values: Floats,
    y: Integers,
    schema: Schema,
    *,
    as_evidence: bool,
    seed: int,
    groups: Integers | None = None,
    imputation: Imputation = "conditional",
) -> GapPlan:
    """Learn from training rows how to fill any field, and which gaps are evidence."""
    is_gap = np.isnan(values)
    counts = is_gap.sum(axis=0)
    fields = []
    for column, field in enumerate(schema.fields):
        # An optional field is absent because nobody asked, which is not why training lacked it.
        counts_for = as_evidence and not field.optional and counts[column] >= FEWEST_GAPS
        if counts_for:
            rows = np.flatnonzero(is_gap[:, column])
            is_widespread = groups is None or len(np.unique(groups[rows])) >= _FEWEST_GROUPS
            counts_for = is_widespread and 0 < y[rows].sum() < len(rows) < len(y)
        fields.append(field.model_copy(update={"gap_is_evidence": bool(counts_for)}))
    schema = schema.model_copy(update={"fields": tuple(fields)})
    if imputation == "matching":
        return GapPlan(schema, fit_matching(values, _evidence(schema), seed))
    rows = sample_rows(values, seed)
    return GapPlan(schema, fit_joint(values[rows], y[rows], schema, seed))


def _evidence(schema: Schema) -> Integers:
    return np.flatnonzero([field.gap_is_evidence for field in schema.fields]).astype(np.int64)
