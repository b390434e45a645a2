"""The models that are offered to EHRs, and their answers to a hook."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.errors import ConflictError, NotFoundError
from riskline.integrations.cds.cards import card_for
from riskline.integrations.cds.prefetch import Call, Gathering, cannot_obtain
from riskline.integrations.cds.queries import PATIENT, PATIENT_TEMPLATE, queries_for
from riskline.integrations.cds.tables import Service
from riskline.integrations.fhir.assessing import assess, not_shown, ruled_out
from riskline.integrations.fhir.store import Mappings, get_mapping, set_mapping
from riskline.integrations.fhir.wording import NOT_VALIDATED, outcome_of
from riskline.integrations.fhir.writing import Json
from riskline.registry.champions import Champions
from riskline.registry.changes import change_model
from riskline.registry.schemas import ModelChange
from riskline.registry.versions import get_model
from riskline.scoring.core import Scoring
from riskline.snapshots import announce_change


def set_enabled(session: Session, caller: Caller, name: str, enabled: bool) -> None:
    get_model(session, name, for_update=True)
    service = session.get(Service, name)
    if enabled:
        stored, faults = get_mapping(session, name)
        if faults:
            raise ConflictError(f"Set the FHIR mapping again first: {'; '.join(faults)}.")
        if stored.shipped:  # As the model's own it outlives the starter, and promotions check it.
            set_mapping(session, caller, name, stored.mapping)
        change_model(session, caller, name, ModelChange(approval="required"))
    if enabled != (service is not None):
        if service:
            session.delete(service)
        else:
            session.add(Service(model=name))
        audit(session, caller.name, "cds.enabled" if enabled else "cds.disabled", name)
        announce_change(session)


class Services:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._champions, self._mappings = context.service(Champions), context.service(Mappings)
        self._scoring = context.service(Scoring)
        self._enabled = context.snapshots.watch(_load_enabled)

    def discover(self, caller: Caller) -> list[Json]:
        services = []
        for name in filter(caller.sees, sorted(self._enabled.value)):
            served = self._champions.serving.get(name)
            if served is None or (stored := self._mappings.get(served)) is None:
                continue
            searches = {query.key: query.template for query in queries_for(stored)}
            caution = f" {NOT_VALIDATED}" if served.starter else ""
            services.append(
                {
                    "hook": "patient-view",
                    "id": name,
                    "title": f"Riskline: {name}",
                    "description": f"Estimates this outcome: {outcome_of(served)}{caution}",
                    "prefetch": {PATIENT: PATIENT_TEMPLATE} | searches,
                }
            )
        return services

    async def cards(self, caller: Caller, name: str, call: Call) -> list[Json]:
        """Ask for no more of a chart than it takes to see that the model does not apply."""
        if name not in self._enabled.value:
            raise NotFoundError("There is no such service; GET /cds-services lists them.")
        served = await self._scoring.find(caller, name)
        stored = self._mappings.fitting(served)
        mapping, queries = stored.mapping, queries_for(stored)
        gathering = Gathering(self._context, call)
        chart = await gathering.open_chart()
        if ruled_out(mapping, chart):
            return []
        if failures := await gathering.fill(chart, [q for q in queries if q.decides_population]):
            raise cannot_obtain(failures)
        if not_shown(mapping, chart):
            return []
        failures = await gathering.fill(chart, [q for q in queries if not q.decides_population])
        unanswered = {name for query in queries if query.key in failures for name in query.fields}
        if any(one.name in unanswered and not one.optional for one in served.model.schema.fields):
            raise cannot_obtain(failures)
        assessment = await assess(
            self._scoring, caller, served, mapping, chart, "cds", unanswered=unanswered
        )
        return [card_for(assessment)]


def _load_enabled(session: Session) -> frozenset[str]:
    return frozenset(session.scalars(select(Service.model)))
