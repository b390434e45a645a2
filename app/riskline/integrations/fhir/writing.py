"""The resources that the service answers with."""

from datetime import UTC, datetime
from functools import cache
from html import escape
from importlib.metadata import version
from typing import Any

from riskline.integrations.fhir.assessing import Assessment
from riskline.integrations.fhir.wording import Account, markdown, percent
from riskline.web.problems import Failure

Json = dict[str, Any]

_RISK_SYSTEM = "http://terminology.hl7.org/CodeSystem/risk-probability"
_RISKS = {"low": "low", "medium": "moderate", "high": "high"}
_ISSUE_CODES = {
    400: "structure",
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    409: "conflict",
    412: "incomplete",
    413: "too-long",
    422: "invalid",
    429: "throttled",
    503: "transient",
}
PARAMETERS = [
    ("model", "in", 1, "string", "The model's name, in the query."),
    ("subject", "in", 0, "string", "In the query: which Patient, if the Bundle holds several."),
    ("as_of", "in", 0, "date", "In the query: the day to assess, by default today."),
    ("explain", "in", 0, "boolean", "In the query: false leaves out the rationale."),
    ("data", "in", 1, "Bundle", "The Patient and their resources."),
    ("return", "out", 1, "RiskAssessment", "Its probabilityDecimal is a percentage."),
]


def risk_assessment(assessment: Assessment, account: Account) -> Json:
    served, chart = assessment.served, assessment.chart
    # Many readers take probabilityDecimal for a fraction, so the percentage is in words too.
    stated = f"Probability {percent(account.probability)}. Outcome: {account.outcome}"
    prediction: Json = {
        "outcome": {"text": account.outcome},
        "probabilityDecimal": 100 * account.probability,
        "qualitativeRisk": {"coding": [{"system": _RISK_SYSTEM, "code": _RISKS[account.band]}]},
    }
    if account.reasons:
        prediction["rationale"] = "; ".join(account.reasons)
    used = (name for reading in assessment.readings.values() for name in reading.basis if name)
    notes = [stated, *account.cautions]
    paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
    return {
        "resourceType": "RiskAssessment",
        "text": {
            "status": "generated",
            "div": f'<div xmlns="http://www.w3.org/1999/xhtml">{paragraphs}</div>',
        },
        "identifier": [{"system": "urn:riskline:prediction", "value": account.prediction_id}],
        "status": "final",
        "method": {"text": f"Riskline model {served.name}, version {served.version}"},
        "subject": {"reference": chart.reference},
        "occurrenceDateTime": datetime.fromtimestamp(int(chart.now), UTC),
        "basis": [{"reference": name} for name in dict.fromkeys([chart.reference, *used])],
        "prediction": [prediction],
        "note": [{"text": markdown(note)} for note in notes],
    }


def operation_outcome(failure: Failure) -> Json:
    code = _ISSUE_CODES.get(failure.status, "exception")
    issues = [
        {"severity": "error", "code": fault.get("code", code), "diagnostics": fault["detail"]}
        for fault in failure.errors or [{"detail": failure.detail}]
    ]
    return {"resourceType": "OperationOutcome", "issue": issues}


@cache
def capability_statement() -> Json:
    operation = {
        "resourceType": "OperationDefinition",
        "id": "predict",
        "name": "Predict",
        "status": "active",
        "kind": "operation",
        "affectsState": True,
        "code": "predict",
        "resource": ["RiskAssessment"],
        "system": False,
        "type": True,
        "instance": False,
        "parameter": [
            {
                "name": name,
                "use": use,
                "min": least,
                "max": "1",
                "type": kind,
                "documentation": text,
            }
            for name, use, least, kind, text in PARAMETERS
        ],
    }
    resource = {
        "type": "RiskAssessment",
        "operation": [{"name": "predict", "definition": "#predict"}],
    }
    security = {"description": "Send an API key as `Authorization: Bearer KEY`."}
    return {
        "resourceType": "CapabilityStatement",
        "contained": [operation],
        "status": "active",
        "date": datetime.now(UTC).date(),
        "kind": "instance",
        "software": {"name": "Riskline", "version": version("riskline")},
        "implementation": {"description": "Calibrated, explained risk predictions."},
        "fhirVersion": "4.0.1",
        "format": ["json"],
        "rest": [{"mode": "server", "security": security, "resource": [resource]}],
    }
