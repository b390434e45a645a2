"""Prefetch templates, made from a mapping."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import quote

from riskline.integrations.fhir.mapping import (
    FromCondition,
    FromObservation,
    FromQuestionnaire,
    Searched,
    searched_by,
)
from riskline.integrations.fhir.store import Stored

PATIENT_ID = "{{context.patientId}}"
PATIENT, CONDITIONS = "patient", "conditions"
PATIENT_TEMPLATE = f"Patient/{PATIENT_ID}"

# More than one, since the newest may be cancelled.
_NEWEST_FIRST = "_sort=-date&_count=20"


@dataclass
class Query:
    key: str
    sources: list[Searched] = field(default_factory=list)
    fields: set[str] = field(default_factory=set)
    decides_population: bool = False

    @property
    def template(self) -> str:
        first = self.sources[0]
        if isinstance(first, FromCondition):  # Unfiltered: few servers search ICD-10 by category.
            return f"Condition?patient={PATIENT_ID}"
        if isinstance(first, FromQuestionnaire):
            form = quote(first.questionnaire.partition("|")[0], safe=":/")
            return f"QuestionnaireResponse?patient={PATIENT_ID}&questionnaire={form}"
        tokens = dict.fromkeys(
            f"{quote(system, safe=':/')}|{quote(code, safe='')}"
            for source in self.sources
            if isinstance(source, FromObservation)
            for system, code in _codes_of(source)
        )
        return f"Observation?patient={PATIENT_ID}&code={','.join(tokens)}&{_NEWEST_FIRST}"


def _codes_of(source: FromObservation) -> list[tuple[str, str]]:
    return (source.panels.listed if source.panels else []) + source.codes.listed


def _topic(source: Searched) -> tuple[str, str]:
    if isinstance(source, FromObservation):
        return "observations", _codes_of(source)[0][1]
    if isinstance(source, FromQuestionnaire):
        return "answers", source.questionnaire.partition("|")[0]
    return CONDITIONS, ""


@lru_cache(maxsize=256)
def queries_for(stored: Stored) -> list[Query]:
    """Keys say what is searched, so an EHR's old templates never answer a new mapping's."""
    queries: dict[tuple[str, str], Query] = {}

    def query_with(source: Searched) -> Query:
        topic = _topic(source)
        key = re.sub(r"[^A-Za-z0-9]+", "-", "-".join(topic)).strip("-")
        query = queries.setdefault(topic, Query(key))
        query.sources.append(source)
        return query

    for sources in stored.mapping.applies_to.has.values():
        for source in searched_by(sources):
            query_with(source).decides_population = True
    for name, sources in stored.mapping.fields.items():
        for source in searched_by(sources):
            query_with(source).fields.add(name)
    return list(queries.values())
