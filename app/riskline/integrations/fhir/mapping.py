"""The declaration of where in a chart each of a model's fields is found."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    RootModel,
    StringConstraints,
    model_validator,
)

from riskline.integrations.fhir.resources import Coding, Concept
from riskline.integrations.fhir.units import plain, unit_named
from riskline_models.recipe import Strict

ICD10 = "http://hl7.org/fhir/sid/icd-10"
_SYSTEMS = {"loinc": "http://loinc.org", "snomed": "http://snomed.info/sct", "icd10": ICD10}
_OTHER_NAMES = {
    "urn:oid:2.16.840.1.113883.6.1": _SYSTEMS["loinc"],
    "urn:oid:2.16.840.1.113883.6.96": _SYSTEMS["snomed"],
    "urn:oid:2.16.840.1.113883.6.3": ICD10,
    "urn:oid:2.16.840.1.113883.6.90": ICD10,
    "http://fhir.de/CodeSystem/bfarm/icd-10-gm": ICD10,
}

Input = str | bool | int | float
Sex = Literal["female", "male"]
_System = Annotated[str, StringConstraints(pattern=r"^(loinc|snomed|icd10|\w+:[^\s|,$\\]+)$")]
_Code = Annotated[str, StringConstraints(pattern=r"^[^|,$\\]+$")]
_Text = Annotated[str, StringConstraints(min_length=1)]


def system_of(coding: Coding) -> str:
    """National editions of ICD-10 share its categories."""
    if coding.system.startswith(ICD10):
        return ICD10
    return _OTHER_NAMES.get(coding.system, coding.system)


class Codes(RootModel[dict[_System, Annotated[list[_Code], Field(min_length=1)]]]):
    """Codes by system: `loinc`, `snomed`, `icd10` or a URI. An ICD-10 code covers all below it."""

    @model_validator(mode="after")
    def _has_some(self) -> Self:
        if not self.root:
            raise ValueError('give at least one code, as in {"loinc": ["8302-2"]}')
        return self

    @cached_property
    def listed(self) -> list[tuple[str, str]]:
        return [
            (_SYSTEMS.get(system, system), code)
            for system, codes in self.root.items()
            for code in codes
        ]

    @cached_property
    def keys(self) -> frozenset[tuple[str, str]]:
        return frozenset(key_of(Coding(*pair)) for pair in self.listed)


def key_of(coding: Coding) -> tuple[str, str]:
    system = system_of(coding)
    return system, coding.code[:10].replace(".", "").upper() if system == ICD10 else coding.code


def keys_of(concept: Concept) -> list[tuple[str, str]]:
    """List what a concept answers to in `Codes.keys`: its codes, and those above them."""
    keys = []
    for system, code in map(key_of, concept.coding):
        if system == ICD10 and code:
            keys += [(system, code[:length]) for length in range(len(code) + 1)]
        elif code:
            keys.append((system, code))
    return keys


class Coded(Strict):
    value: Input
    codes: Codes


class _Source(Strict):
    model_config = ConfigDict(serialize_by_alias=True)


class Numeric(_Source):
    bands: Annotated[dict[str, float], Field(min_length=1)] | None = None
    """Each level, with the number at which it starts."""

    @model_validator(mode="after")
    def _has_distinct_bands(self) -> Self:
        if self.bands and len(set(self.bands.values())) < len(self.bands):
            raise ValueError("two bands start at the same number")
        return self


class FromAge(Numeric):
    kind: Literal["Patient.age"] = Field(alias="from")


class FromBirthDate(_Source):
    kind: Literal["Patient.birthDate"] = Field(alias="from")


class FromSex(_Source):
    kind: Literal["Patient.sex"] = Field(alias="from")
    female: Input
    male: Input


class Measured(Numeric):
    unit: str = ""
    """The UCUM unit in which the model takes it; none for a count."""
    molar_mass: PositiveFloat | None = None
    """In g/mol, to convert between mmol/L and mg/dL."""
    values: list[Coded] = []
    """What each coded answer means."""
    max_age_days: PositiveFloat | None = None

    @model_validator(mode="after")
    def _is_ucum(self) -> Self:
        if (code := unit_named(self.unit)) not in (None, plain(self.unit)):
            raise ValueError(f'a unit is a UCUM code: write "{code}"')
        return self


class FromObservation(Measured):
    kind: Literal["Observation"] = Field(alias="from")
    codes: Codes
    panels: Codes | None = None
    """Observations that hold it as a component."""


class FromQuestionnaire(Measured):
    kind: Literal["QuestionnaireResponse"] = Field(alias="from")
    questionnaire: Annotated[str, StringConstraints(pattern=r"^\w+:[^\s,$\\]+$")]
    """Its canonical URL, with `|version` to take no other version."""
    link_id: _Text


class FromCondition(_Source):
    kind: Literal["Condition"] = Field(alias="from")
    values: Annotated[list[Coded], Field(min_length=1)]
    """The first that the patient has is taken."""
    otherwise: Input | None = None
    """The value where the Conditions are known and none matches."""
    ever: bool = False
    """Count resolved Conditions too."""
    max_age_days: PositiveFloat | None = None
    doubt_words: list[_Text] = []
    """An unlisted Condition allows `otherwise` only if it has a text without any of these."""

    @cached_property
    def categories(self) -> frozenset[tuple[str, str]]:
        """The listed ICD-10 codes, and those above them."""
        keys = (key for coded in self.values for key in coded.codes.keys if key[0] == ICD10)
        return frozenset((ICD10, code[:end]) for _, code in keys for end in range(1, len(code) + 1))


class FromFormula(Numeric):
    kind: Literal["formula"] = Field(alias="from")
    formula: Literal["bmi", "ratio", "difference"]
    of: tuple[FromObservation, FromObservation]

    @model_validator(mode="after")
    def _takes_its_units(self) -> Self:
        units = [plain(part.unit) for part in self.of]
        if any(part.bands or part.values for part in self.of):
            raise ValueError("a formula takes numbers, without bands or values")
        if self.formula == "bmi" and units != ["kg", "cm"]:
            raise ValueError("bmi takes a weight in kg, then a height in cm")
        if self.formula == "difference" and units[0] != units[1]:
            raise ValueError("a difference takes two numbers in one unit")
        return self

    @property
    def unit(self) -> str:
        return {"bmi": "kg/m2", "ratio": "", "difference": self.of[0].unit}[self.formula]


Searched = FromObservation | FromQuestionnaire | FromCondition
Source = FromAge | FromBirthDate | FromSex | Searched | FromFormula


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, dict) else given


Sources = Annotated[
    list[Annotated[Source, Field(discriminator="kind")]],
    Field(min_length=1, max_length=10),
    BeforeValidator(_listed),
]
"""One source, or several, of which the newest value is taken."""


class Population(Strict):
    min_age: int | None = None
    max_age: int | None = None
    sex: Sex | None = None
    has: dict[str, Sources] = {}
    """What the chart must show to be true, by a name such as "a current pregnancy"."""

    @model_validator(mode="after")
    def _has_truths(self) -> Self:
        for source in (source for sources in self.has.values() for source in sources):
            values = source.values if isinstance(source, Searched) else None
            if values is None or not all(isinstance(coded.value, bool) for coded in values):
                raise ValueError("`has` takes resources whose values are true or false")
        return self


class Mapping(Strict):
    applies_to: Population = Population()
    fields: Annotated[dict[str, Sources], Field(min_length=1)]
    unrelated: Codes | None = None
    """Conditions that bear on no field, whatever their text."""

    @cached_property
    def searched(self) -> list[Searched]:
        groups = (*self.applies_to.has.values(), *self.fields.values())
        return [source for sources in groups for source in searched_by(sources)]

    @cached_property
    def condition_keys(self) -> frozenset[tuple[str, str]]:
        sources = (source for source in self.searched if isinstance(source, FromCondition))
        listed = (key for one in sources for coded in one.values for key in coded.codes.keys)
        return frozenset(listed).union(self.unrelated.keys if self.unrelated else ())

    @cached_property
    def condition_systems(self) -> frozenset[str]:
        return frozenset(system for system, _ in self.condition_keys)


def searched_by(sources: list[Source]) -> Iterator[Searched]:
    for source in sources:
        if isinstance(source, FromFormula):
            yield from source.of
        elif isinstance(source, Searched):
            yield source
