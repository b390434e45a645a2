"""What a model expects of a record."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from riskline_models.spelling import name_key

AS_OF = "as_of"

FieldType = Literal["number", "level", "date"]
Scale = Literal["nominal", "ordinal", "interval", "ratio"]


class Field(BaseModel):
    """One input. A date is seen by the model as the days from it to the `as_of` date."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    name: str
    type: FieldType
    scale: Scale
    description: str = ""
    unit: str = ""
    levels: tuple[str, ...] = ()
    """In their natural order where the scale is ordinal."""
    open: bool = False
    """Any other level is scored as a rare one, where a closed set would refuse it."""
    minimum: float | None = None
    """Smaller numbers are refused."""
    maximum: float | None = None
    """Larger numbers are refused."""
    low: float | None = None
    """The bottom of the training range; smaller numbers are scored as this."""
    high: float | None = None
    """The top of the training range; larger numbers are scored as this."""
    takes_yes_no: bool = False
    """Training saw only 0 and 1 in this number, so yes and true are read as 1."""
    percent_decimals: int | None = None
    """How many decimals training's per cents had; a finer number below 1 may be a fraction."""
    gap_words: tuple[str, ...] = ()
    """Words that count as gaps here, as `no` does in a tick box."""
    gap_marks: tuple[int, ...] = ()
    """Short hashes of the words that stood in for a value in training; they too count as gaps."""
    typical: float | str | None = None
    """The median or the commonest level, for examples and forms."""
    optional: bool = False
    """The field may be absent: the model was trained to do without it."""
    gap_is_evidence: bool = False
    """Training had enough gaps here to learn what one means."""
    reliance: float = 0.0
    """This field's share of what the model relies on; the shares add up to 1."""

    @property
    def code_count(self) -> int:
        """How many codes the encoded column takes: 0 for a number; rare levels come last."""
        return len(self.levels) + self.open if self.type == "level" else 0

    @property
    def is_percent(self) -> bool:
        return self.type == "number" and self.unit == "%"

    @model_validator(mode="after")
    def _has_levels(self) -> Self:
        if self.type == "level" and not self.code_count:
            raise ValueError(f"field {self.name!r} has no levels")
        return self


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True)

    fields: tuple[Field, ...]
    id_column: str | None = None
    as_of_column: str | None = None

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def has_dates(self) -> bool:
        return any(field.type == "date" for field in self.fields)

    @property
    def as_of_names(self) -> list[str]:
        """The keys by which a record may say what its dates are measured from, best first."""
        own = [self.as_of_column] if self.as_of_column else []
        taken = map(name_key, [*self.names, *own, self.id_column or "id"])
        return [*own, AS_OF] if self.has_dates and name_key(AS_OF) not in taken else own

    @property
    def code_counts(self) -> tuple[int, ...]:
        return tuple(field.code_count for field in self.fields)
