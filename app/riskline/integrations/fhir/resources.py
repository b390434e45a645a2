"""The parts of FHIR R4 resources that mappings read. The parser skips the rest."""

import calendar
import codecs
import math
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Raw

from riskline.errors import MalformedError

_Shape = TypeVar("_Shape")

UNDATED = -math.inf
DAY = 86_400
NULL = Raw(b"null")

# Nothing here means anything in a path or a search, so an id stays an id in a query.
Id = Annotated[str, msgspec.Meta(pattern=r"\A(?!\.+\Z)[A-Za-z0-9._-]{1,255}\Z")]


class Element(msgspec.Struct, rename="camel", frozen=True, gc=False):
    pass


class Coding(Element, frozen=True):
    system: str = ""
    code: str = ""
    display: str = ""


class Concept(Element, frozen=True):
    coding: tuple[Coding, ...] = ()
    text: str = ""

    def has(self, codes: frozenset[str]) -> bool:
        return any(coding.code in codes for coding in self.coding)

    def is_blank_or_has(self, codes: frozenset[str]) -> bool:
        return not (self.coding or self.text) or self.has(codes)


class Identifier(Element, frozen=True):
    system: str = ""
    value: str = ""


class Reference(Element, frozen=True):
    reference: str = ""
    identifier: Identifier | None = None


class Period(Element, frozen=True):
    start: str = ""
    end: str = ""


class Timing(Element, frozen=True):
    event: tuple[str | None, ...] = ()


class Quantity(Element, frozen=True):
    value: float | None = None
    comparator: str = ""
    unit: str = ""
    system: str = ""
    code: str = ""


class Value(Element, frozen=True):
    """An Observation, one of its components, or an answer in a questionnaire."""

    code: Concept = Concept()
    value_quantity: Quantity | None = None
    value_codeable_concept: Concept | None = None
    value_coding: Coding | None = None
    value_boolean: bool | None = None
    value_integer: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] | None = None
    value_decimal: float | None = None
    value_string: str | None = None
    data_absent_reason: Element | None = None
    modifier_extension: tuple[Element, ...] = ()
    item: tuple["Item", ...] = ()


class Item(Element, frozen=True):
    link_id: str = ""
    modifier_extension: tuple[Element, ...] = ()
    answer: tuple[Value, ...] = ()
    item: tuple["Item", ...] = ()


class Clinical(Value, frozen=True):
    """A resource about a patient."""

    id: str = ""
    status: str = ""
    subject: Reference = Reference()
    implicit_rules: str = ""

    @property
    def is_modified(self) -> bool:
        """FHIR lets either change what the rest means, even to its opposite."""
        return bool(self.modifier_extension or self.implicit_rules)


class Observation(Clinical, frozen=True):
    focus: tuple[Reference, ...] = ()
    component: tuple[Value, ...] = ()
    effective_date_time: str = ""
    effective_instant: str = ""
    effective_period: Period = Period()
    effective_timing: Timing | None = None
    issued: str = ""

    @property
    def time(self) -> float:
        if self.effective_timing:
            return max(map(moment, filter(None, self.effective_timing.event)), default=UNDATED)
        period = self.effective_period
        effective = self.effective_date_time or self.effective_instant or period.end or period.start
        # `issued` dates this version, so a correction would make an old result look new.
        return moment(effective or (self.issued if self.status == "final" else ""))


class Condition(Clinical, frozen=True):
    clinical_status: Concept = Concept()
    verification_status: Concept = Concept()
    onset_date_time: str = ""
    onset_period: Period = Period()
    recorded_date: str = ""
    abatement_date_time: str = ""
    abatement_period: Period | None = None
    abatement_age: Element | None = None
    abatement_range: Element | None = None
    abatement_string: str | None = None

    @property
    def began(self) -> str:
        period = self.onset_period
        return self.onset_date_time or period.start or period.end or self.recorded_date


class QuestionnaireResponse(Clinical, frozen=True):
    questionnaire: str = ""
    authored: str = ""

    @property
    def time(self) -> float:
        return moment(self.authored)


class List(Clinical, frozen=True):
    empty_reason: Concept = Concept()


class Extension(Element, frozen=True):
    url: str = ""
    value_code: str = ""


class PatientLink(Element, frozen=True):
    other: Reference = Reference()
    type: str = ""


class Patient(Element, frozen=True):
    id: Id | None = None
    identifier: tuple[Identifier, ...] = ()
    extension: tuple[Extension, ...] = ()
    gender: str = ""
    birth_date: str = ""
    deceased_boolean: bool = False
    deceased_date_time: str = ""
    link: tuple[PatientLink, ...] = ()
    modifier_extension: tuple[Element, ...] = ()
    implicit_rules: str = ""


class Issue(Element, frozen=True):
    severity: str = ""
    code: str = ""


class OperationOutcome(Element, frozen=True):
    issue: tuple[Issue, ...] = ()


class Link(Element, frozen=True):
    relation: str = ""
    url: str = ""


class EntryResponse(Element, frozen=True):
    status: str = "200"


class EntrySearch(Element, frozen=True):
    mode: str = "match"


class Entry(Element, frozen=True):
    full_url: str = ""
    resource: Raw = NULL
    response: EntryResponse = EntryResponse()
    search: EntrySearch = EntrySearch()


class Bundle(Element, frozen=True):
    type: str = ""
    total: int = 0
    link: tuple[Link, ...] = ()
    entry: tuple[Entry, ...] = ()

    @property
    def matches(self) -> int:
        """The entries that count towards `total`."""
        return sum(entry.search.mode == "match" for entry in self.entry)

    def linked(self, relation: str) -> str:
        return next((link.url for link in self.link if link.relation == relation), "")


class Parameters(Element, frozen=True):
    parameter: tuple[Entry, ...] = ()


class _Header(Element, frozen=True):
    resource_type: str


_SHAPES = (Patient, Observation, Condition, QuestionnaireResponse, List)
_BY_TYPE = {shape.__name__: shape for shape in (*_SHAPES, OperationOutcome, Bundle, Parameters)}


def decode(content: bytes | Raw, shape: type[_Shape], what: str) -> _Shape:
    try:
        text = content.removeprefix(codecs.BOM_UTF8) if isinstance(content, bytes) else content
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise MalformedError(f"{what} is not valid JSON of its kind: {error}.") from error


def read_resource(content: bytes | Raw) -> Any:
    """Return None for a null, and for a type of resource that no mapping reads."""
    kind = "" if content == NULL else decode(content, _Header, "A resource").resource_type
    return decode(content, _BY_TYPE[kind], f"A resource ({kind})") if kind in _BY_TYPE else None


def moment(text: str) -> float:
    """Read a dateTime as seconds since 1970. A bare year or month is its first day."""
    try:
        time = datetime.fromisoformat(text + "-01-01"[max(len(text) - 4, 0) :])
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except ValueError:
        return UNDATED


def last_moment(text: str) -> float:
    """Like `moment`, but a bare year or month is its last day."""
    if (first := moment(text)) == UNDATED or len(text) > len("2000-01"):
        return first
    year, month = int(text[:4]), int(text[5:] or 12)
    return datetime(year, month, calendar.monthrange(year, month)[1], tzinfo=UTC).timestamp()
