"""One patient's resources, gathered from Bundles."""

import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from msgspec import Raw

from riskline.errors import InvalidError
from riskline.integrations.fhir.mapping import Input, key_of, keys_of
from riskline.integrations.fhir.resources import (
    UNDATED,
    Bundle,
    Clinical,
    Condition,
    List,
    Observation,
    OperationOutcome,
    Parameters,
    Patient,
    QuestionnaireResponse,
    Reference,
    read_resource,
)
from riskline_models.errors import LimitError

_DEEPEST_BUNDLE = 4
_END_OF_DAY = datetime(2000, 1, 1, 23, 59, 59, tzinfo=UTC).timetz()
_TIME_ZONES_SPAN = 14 * 3_600  # A bare date is read as UTC, and may lie ahead by this much.
# FHIR's security and transient issues: even as a warning, each means that results may be missing.
_CUT_SHORT = frozenset(
    {"security", "login", "unknown", "expired", "forbidden", "suppressed", "too-costly"}
    | {"transient", "lock-error", "no-store", "exception", "timeout", "incomplete", "throttled"}
)
_NOT_A_FILTER = re.compile(r"_?(count|sort|format|pretty|total|(rev)?include|page|offset|skip)")
_LETTER = re.compile(r"[^\W\d_]")
_PROBLEM_LIST, _NONE_KNOWN = frozenset({"11450-4"}), frozenset({"nilknown"})

Key = tuple[str, str]


class Reading(NamedTuple):
    """A value with where it came from, or else None; `remark` says what stood in the way."""

    value: Input | None
    remark: str = ""
    time: float = UNDATED
    basis: tuple[str, ...] = ()


class Diagnosis(NamedTuple):
    name: str
    condition: Condition
    codes: list[Key]
    keys: list[Key]
    """Its codes, and those above them."""
    texts: list[str]
    is_placed: bool
    """False if its subject may be the patient or someone else."""

    @classmethod
    def of(cls, name: str, condition: Condition, is_placed: bool) -> "Diagnosis":
        code = condition.code
        codes = [key_of(coding) for coding in code.coding if coding.code]
        texts = (code.text, *(one.display for one in code.coding if one.display != one.code))
        worded = [text.strip().lower() for text in texts if _LETTER.search(text)]
        return cls(name, condition, codes, keys_of(code), worded, is_placed)


@dataclass
class Contents:
    """What a Bundle holds, with nested Bundles laid flat."""

    resources: list[tuple[str, Any]] = field(default_factory=list)
    """Each with its `fullUrl`."""
    bundles: list[Bundle] = field(default_factory=list)
    failed: bool = False
    """The server that answered says that something is left out."""
    size: int = 0

    @classmethod
    def of(cls, content: bytes | Raw) -> "Contents":
        contents = cls(size=len(content))
        contents._add("", read_resource(content), 0)
        return contents

    def _add(self, url: str, resource: Any, depth: int) -> None:
        if isinstance(resource, Bundle | Parameters):
            if depth >= _DEEPEST_BUNDLE:
                raise LimitError(f"Bundles may be nested at most {_DEEPEST_BUNDLE} deep.")
            if isinstance(resource, Bundle):
                self.bundles.append(resource)
            for entry in resource.entry if isinstance(resource, Bundle) else resource.parameter:
                self.failed |= not entry.response.status.startswith("2")
                self._add(entry.full_url, read_resource(entry.resource), depth + 1)
        elif isinstance(resource, OperationOutcome):
            self.failed |= any(
                issue.severity in ("error", "fatal") or issue.code in _CUT_SHORT
                for issue in resource.issue
            )
        elif resource is not None:
            self.resources.append((url, resource))

    @property
    def patients(self) -> list[tuple[str, Patient]]:
        return [(url, one) for url, one in self.resources if isinstance(one, Patient)]


class Chart:
    """Holds nothing that is known to be about someone else."""

    def __init__(self, patient: Patient, id: str, address: str, as_of: date | None = None) -> None:
        if any(link.type == "replaced-by" for link in patient.link):
            raise InvalidError("This Patient was replaced by another record; send that one.")
        if patient.modifier_extension or patient.implicit_rules:
            raise InvalidError("The Patient has a modifierExtension or implicitRules.")
        self.patient, self.id = patient, id
        self.now = datetime.combine(as_of, _END_OF_DAY).timestamp() if as_of else time.time()
        self.latest = self.now if as_of else self.now + _TIME_ZONES_SPAN
        """What is dated later has not happened."""
        self.is_past = self.latest + _TIME_ZONES_SPAN < time.time()
        """What is undated may then have come later."""
        self.reference = f"Patient/{id}" if patient.id or not address else address
        self._names = {f"Patient/{id}", address or self.reference}
        # Merged records are one person's, and what they held may still refer to them.
        self._names |= {link.other.reference for link in patient.link if link.type == "replaces"}
        self._linked = {link.other.reference for link in patient.link}
        self._on_any_server = not address.startswith("http")
        self._identifiers = {one for one in patient.identifier if one.system and one.value}
        self.observations: dict[Key, list[tuple[str, Observation]]] = defaultdict(list)
        self.conditions: list[Diagnosis] = []
        self.responses: list[tuple[str, QuestionnaireResponse]] = []
        self.conditions_known = False
        """Only where the Conditions were asked for, and answered, does an absent one mean no."""
        self.size = 0

    def add(self, contents: Contents) -> None:
        self.size += contents.size
        others = {url for url, _ in contents.patients if url}
        for url, resource in contents.resources:
            if not isinstance(resource, Clinical):
                continue
            name = f"{type(resource).__name__}/{resource.id}" if resource.id else url
            if not self.is_patient(resource.subject):
                if isinstance(resource, Condition) and self._may_be(resource.subject, others):
                    self.conditions.append(Diagnosis.of(name, resource, is_placed=False))
                continue
            match resource:
                case Observation() if all(map(self._is_their_own, resource.focus)):
                    for key in set(keys_of(resource.code)):
                        self.observations[key].append((name, resource))
                case Condition():
                    self.conditions.append(Diagnosis.of(name, resource, is_placed=True))
                case QuestionnaireResponse():
                    self.responses.append((name, resource))
                case List(status="current") if resource.code.has(_PROBLEM_LIST):
                    self.conditions_known |= resource.empty_reason.has(_NONE_KNOWN)

    def is_patient(self, subject: Reference) -> bool:
        if not subject.reference:
            return subject.identifier in self._identifiers
        name = subject.reference.partition("/_history/")[0]
        return name in self._names or (self._on_any_server and name.endswith(f"/Patient/{self.id}"))

    def is_someone_elses(self, contents: Contents) -> bool:
        """A search that found resources, and none of this patient's, has not answered for them."""
        subjects = [one.subject for _, one in contents.resources if isinstance(one, Clinical)]
        return bool(subjects) and not any(map(self.is_patient, subjects))

    def _may_be(self, subject: Reference, others: set[str]) -> bool:
        """Whether a reference that is not known to be the patient could still mean them."""
        name = subject.reference.partition("/_history/")[0]
        if not name:
            systems = {one.system for one in self._identifiers}
            return not (subject.identifier and subject.identifier.system in systems)
        if name in self._linked or name.endswith(f"/Patient/{self.id}"):
            return True
        return name not in others and "Patient/" not in name

    def _is_their_own(self, focus: Reference) -> bool:
        """A focus says that the value is of something else, such as a fetus or a donor."""
        return "Condition/" in focus.reference or self.is_patient(focus)


def read_chart(body: bytes, subject: str | None, as_of: date | None) -> Chart:
    """Read the Bundle that `$predict` was sent."""
    contents = Contents.of(body)
    if not contents.bundles:
        raise InvalidError("Send a Bundle with the Patient and their other resources.")
    if any(bundle.type == "history" for bundle in contents.bundles):
        raise InvalidError("A history holds versions that were since corrected; send current ones.")
    if contents.failed or any(map(is_partial, contents.bundles)):
        raise InvalidError(
            "The Bundle is incomplete: it has other pages, fewer entries than its total, or "
            "a failed search. Send all the results."
        )
    patients = {
        patient.id or url.removeprefix("urn:uuid:"): (url, patient)
        for url, patient in contents.patients
        if subject is None or subject in (patient.id, f"Patient/{patient.id}", url)
    }
    if len(patients) > 1:
        raise InvalidError("The Bundle holds several Patients; name one with ?subject=Patient/ID.")
    if not any(patients):
        wanted = "that is the subject" if subject else "with an id or a fullUrl"
        raise InvalidError(f"The Bundle holds no Patient {wanted}.")
    [(id, (url, patient))] = patients.items()
    chart = Chart(patient, id, url, as_of)
    chart.add(contents)
    chart.conditions_known |= _holds_all_conditions(contents, chart)
    return chart


def is_partial(bundle: Bundle) -> bool:
    has_other_pages = any(map(bundle.linked, ("next", "previous", "prev")))
    return has_other_pages or bundle.total > bundle.matches


def _holds_all_conditions(contents: Contents, chart: Chart) -> bool:
    """A `self` link shows what a server was asked. Without one, the sender has to be believed."""
    links = (bundle.linked("self").partition("?") for bundle in contents.bundles)
    searches = [
        (path, parse_qsl(query))
        for path, _, query in links
        if path.removesuffix("/_search").rstrip("/").endswith(("Condition", "$everything"))
    ]
    whole = [(path, pairs) for path, pairs in searches if not any(map(_narrows, pairs))]
    if any(one.is_placed for one in chart.conditions):
        return bool(whole) or not searches
    if any(isinstance(one, Condition) for _, one in contents.resources):
        return False
    return any(
        f"Patient/{chart.id}/" in path
        or any(_names_subject(name) and id.rpartition("/")[2] == chart.id for name, id in pairs)
        for path, pairs in whole
    )


def _names_subject(parameter: str) -> bool:
    return parameter.startswith(("patient", "subject"))


def _narrows(pair: tuple[str, str]) -> bool:
    name, value = pair
    if name == "category":
        return "problem-list-item" not in value
    if name == "_summary":
        return value not in ("false", "data")
    if name == "verification-status:not":
        return any(code.rpartition("|")[2] != "entered-in-error" for code in value.split(","))
    if name == "_type":
        return "Condition" not in value.split(",")
    return not (_names_subject(name) or _NOT_A_FILTER.fullmatch(name))
