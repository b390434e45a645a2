"""What to train: the whole of a user's say over a model."""

from collections.abc import Iterable
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from riskline_models.schema import FieldType, Scale
from riskline_models.spelling import name_key

Share = Annotated[float, Field(gt=0, lt=1)]
Variant = Literal["default", "published"]
Imputation = Literal["conditional", "matching"]


class Strict(BaseModel):
    """Refuses unknown keys, so that a misspelt option is not silently ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class FieldOverride(Strict):
    """Replaces what would be inferred about one column."""

    type: FieldType | None = None
    scale: Scale | None = None
    description: str | None = None
    unit: str | None = None
    levels: list[str] | None = None
    open: bool | None = None
    minimum: float | None = None
    maximum: float | None = None
    optional: bool | None = None


class CutRule(Strict):
    """How to place a cut on the probability. Give one of these."""

    value: Share | None = None
    """This probability."""
    cost_ratio: Annotated[float, Field(gt=0)] | None = None
    """The cost of a missed event over the cost of a false alarm."""
    sensitivity: Annotated[float, Field(gt=0, le=1)] | None = None
    """Find at least this share of the events."""
    capacity: Share | None = None
    """Flag this share of the records."""

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError(f"a cut takes exactly one of {', '.join(CutRule.model_fields)}")
        return self


class BandRules(Strict):
    medium: CutRule | Share
    high: CutRule | Share

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        """Rules can be compared only once there is a model; plain values need not wait."""
        medium, high = self.medium, self.high
        if isinstance(medium, float) and isinstance(high, float) and medium > high:
            raise ValueError("the medium band must not start above the high band")
        return self


class Recipe(Strict):
    target: str
    positive: str | bool | int | float | None = None
    """The target's value for an event; it may be left out where it is yes, true or 1."""
    outcome: str | None = None
    """A sentence that says what is predicted, and over what time."""
    id_column: str | None = None
    exclude: list[str] = []
    include: list[str] = []
    """Columns to keep although a guard would leave them out."""
    fields: dict[str, FieldOverride] = {}
    method: str = "auto"
    variant: Variant = "default"
    params: dict[str, Any] = {}
    anova_pca: bool = False
    """Give the method the principal components that ANOVA ranks best, in place of the fields."""
    imputation: Imputation | None = None
    """How gaps are filled; by default conditional, and matching in the published ppforest."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    group_column: str | None = None
    """Rows that share its value stay on one side of every split."""
    time_column: str | None = None
    """Evaluate on the latest rows by this column."""
    as_of: date | str | None = Field(None, union_mode="left_to_right")
    """The date, or the column of dates, that date fields are measured from."""
    prevalence: Share | None = None
    """The true share of events, where the file is oversampled."""
    threshold: CutRule | Share | None = None
    bands: BandRules | None = None
    subgroups: list[str] = []
    """Columns by which the report breaks results down."""
    baseline_column: str | None = None
    """A column with the score in use today, to compare against; never an input."""
    gaps_as_evidence: bool = True
    """Let the model learn from a field's being empty, where training has enough such rows."""
    limitations: list[str] = []
    """Sentences for the report on the data's origin and what the model cannot tell."""

    def with_percents(self, columns: Iterable[str]) -> Self:
        """Give the unit to the columns that a file wrote as 12%, unless they have one."""
        fields, spelt = dict(self.fields), {name_key(name): name for name in self.fields}
        for column in columns:
            name = spelt.get(name_key(column), column)
            stated = fields.get(name, FieldOverride())
            fields[name] = stated.model_copy(update={"unit": stated.unit or "%"})
        return self.model_copy(update={"fields": fields})
