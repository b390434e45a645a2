"""One patient's resources, gathered from Bundles."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any

from msgspec import Raw

from riskline.errors import InvalidError
from riskline.integrations.fhir.mapping import keys_of
from riskline.integrations.fhir.resources import (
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
_CUT_SHORT = frozenset({"incomplete", "too-costly", "timeout", "throttled", "suppressed"})
_PROBLEM_LIST, _NONE_KNOWN = frozenset({"11450-4"}), frozenset({"nilknown"})

Key = tuple[str, str]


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
    """Holds only what is about this patient."""

    def __init__(self, patient: Patient, id: str, address: str, as_of: date | None = None) -> None:
        self.patient, self.id = patient, id
        self.now = datetime.combine(as_of, _END_OF_DAY).timestamp() if as_of else time.time()
        self.latest = self.now if as_of else self.now + _TIME_ZONES_SPAN
        """What is dated later has not happened."""
        self.reference = f"Patient/{id}" if patient.id or not address else address
        self._names = {f"Patient/{id}", address or self.reference}
        self._on_any_server = not address.startswith("http")
        self._identifiers = {one for one in patient.identifier if one.system and one.value}
        self.observations: dict[Key, list[tuple[str, Observation]]] = defaultdict(list)
        self.conditions: list[tuple[str, Condition, list[Key]]] = []
        self.responses: list[tuple[str, QuestionnaireResponse]] = []
        self.conditions_known = False
        """Only where the Conditions were asked for, and answered, does an absent one mean no."""
        self.size = 0

    def add(self, contents: Contents) -> None:
        self.size += contents.size
        for url, resource in contents.resources:
            if not (isinstance(resource, Clinical) and self.is_patient(resource.subject)):
                continue
            name = f"{type(resource).__name__}/{resource.id}" if resource.id else url
            match resource:
                case Observation() if not any(map(self._is_someone_else, resource.focus)):
                    for key in set(keys_of(resource.code)):
                        self.observations[key].append((name, resource))
                case Condition():
                    self.conditions.append((name, resource, keys_of(resource.code)))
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

    def _is_someone_else(self, focus: Reference) -> bool:
        is_person = "Patient/" in focus.reference or "RelatedPerson/" in focus.reference
        return is_person and not self.is_patient(focus)


def read_chart(body: bytes, subject: str | None, as_of: date | None) -> Chart:
    """Read the Bundle that `$predict` was sent."""
    contents = Contents.of(body)
    if not contents.bundles:
        raise InvalidError("Send a Bundle with the Patient and their other resources.")
    if any(bundle.type == "history" for bundle in contents.bundles):
        raise InvalidError("A history holds versions that were since corrected; send current ones.")
    if contents.failed or any(map(is_partial, contents.bundles)):
        raise InvalidError(
            "The Bundle is incomplete: it has a next page, fewer entries than its total, or "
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
    searches = (bundle.linked("self").partition("?")[0] for bundle in contents.bundles)
    searched = any(path.endswith(("Condition", "$everything")) for path in searches)
    any_condition = any(isinstance(one, Condition) for _, one in contents.resources)
    chart.conditions_known |= bool(chart.conditions) or (searched and not any_condition)
    return chart


def is_partial(bundle: Bundle) -> bool:
    return bool(bundle.linked("next")) or bundle.total > len(bundle.entry)
