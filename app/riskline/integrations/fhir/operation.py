"""The $predict operation: a Bundle in, and a RiskAssessment out."""

from datetime import date
from urllib.parse import parse_qsl

import msgspec

from riskline.auth.roles import Permission
from riskline.context import Context
from riskline.errors import InvalidError
from riskline.integrations.fhir.assessing import assess, by_size, not_shown, ruled_out
from riskline.integrations.fhir.chart import read_chart
from riskline.integrations.fhir.routing import FHIR_JSON
from riskline.integrations.fhir.store import Mappings
from riskline.integrations.fhir.wording import account_of
from riskline.integrations.fhir.writing import risk_assessment
from riskline.scoring.calls import Call, Reply
from riskline.scoring.core import Scoring

_CONTENT_TYPE = (b"content-type", FHIR_JSON.encode())


class PredictQuery(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    subject: str | None = None
    as_of: date | None = None
    explain: bool = True

    @classmethod
    def of(cls, query: bytes) -> "PredictQuery":
        pairs = parse_qsl(query.decode("latin-1"))
        given = {name: value for name, value in pairs if name not in ("_format", "_pretty")}
        try:
            return msgspec.convert(given, cls, strict=False)
        except msgspec.ValidationError as error:
            known = ", ".join(cls.__struct_fields__)
            raise InvalidError(f"Invalid query: {error}. It takes {known}.") from error


class PredictOperation:
    def __init__(self, context: Context) -> None:
        self._scoring = context.service(Scoring)
        self._context = context

    async def answer(self, call: Call, body: bytes) -> Reply:
        caller = call.caller
        caller.require(Permission.SCORE)  # Before the query is judged.
        query = PredictQuery.of(call.address.query)
        served = await self._scoring.find(caller, query.model)
        mapping = self._context.service(Mappings).fitting(served).mapping
        chart = await by_size(len(body), lambda: read_chart(body, query.subject, query.as_of))
        if population := ruled_out(mapping, chart) or not_shown(mapping, chart):
            detail = f"Model {served.name} applies only to {population}."
            raise InvalidError(detail, [{"code": "business-rule", "detail": detail}])
        assessment = await assess(
            self._scoring, caller, served, mapping, chart, "fhir", explain=query.explain
        )
        if assessment.obstacles:
            faults = [{"code": "required", "detail": note.detail} for note in assessment.obstacles]
            raise InvalidError("The chart does not hold what the model needs.", faults)
        resource = risk_assessment(assessment, account_of(assessment))
        return Reply(msgspec.json.encode(resource), _CONTENT_TYPE)
