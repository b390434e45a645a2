"""The card that a clinician sees."""

from uuid import UUID

from riskline.integrations.fhir.assessing import Assessment
from riskline.integrations.fhir.wording import (
    NOT_VALIDATED,
    account_of,
    markdown,
    one_line,
    outcome_of,
    percent,
)
from riskline.integrations.fhir.writing import Json, risk_assessment

_LONGEST_SUMMARY = 139
_OVERRIDE_REASONS = [
    {"system": "urn:riskline:override-reason", "code": code, "display": display}
    for code, display in (
        ("wrong-data", "The chart's data is wrong or out of date"),
        ("not-applicable", "The model does not suit this patient"),
        ("already-known", "The risk is already known or managed"),
        ("disagree", "I judge the risk differently"),
    )
]


def card_id(prediction_id: str, part: int = 0) -> str:
    """Hold the prediction's id in a UUID of version 8, so that no card need be stored."""
    return str(UUID(f"{prediction_id[:12]}8{prediction_id[12:15]}8{prediction_id[15:]}{part:05x}"))


def prediction_of(card: UUID) -> str:
    digits = card.hex
    return digits[:12] + digits[13:16] + digits[17:27]


def card_for(assessment: Assessment) -> Json:
    served = assessment.served
    card = _missing_data(assessment) if assessment.obstacles else _risk(assessment)
    if served.starter:
        card["summary"] += " Not validated locally."
    if len(card["summary"]) > _LONGEST_SUMMARY:
        card["summary"] = card["summary"][: _LONGEST_SUMMARY - 1] + "…"
    if assessment.answer:
        card["uuid"] = card_id(assessment.answer.prediction_id)
    return card | {"source": {"label": f"Riskline: {served.name}, version {served.version}"}}


def _risk(assessment: Assessment) -> Json:
    served, account = assessment.served, account_of(assessment)
    stated = f"{percent(account.probability)} probability ({account.band})"
    save = {
        "type": "create",
        "description": "Record this estimate as a RiskAssessment",
        "resource": risk_assessment(assessment, account),
    }
    detail = [
        f"**Outcome:** {markdown(account.outcome)}",
        f"**Estimate:** {stated}",
        "**Main reasons**, as associations in log-odds, not causes:",
        _bullets(account.reasons),
        *map(markdown, account.cautions),
    ]
    return {
        "summary": f"{served.name}: {stated}.",
        "indicator": "warning" if account.band == "high" and not served.starter else "info",
        "detail": "\n\n".join(detail),
        "suggestions": [
            {
                "label": "Add to the chart",
                "uuid": card_id(account.prediction_id, 1),
                "actions": [save],
            }
        ],
        "selectionBehavior": "at-most-one",
        "overrideReasons": _OVERRIDE_REASONS,
    }


def _missing_data(assessment: Assessment) -> Json:
    served, obstacles = assessment.served, assessment.obstacles
    names = one_line(", ".join(note.field for note in obstacles))
    detail = [
        f"**Outcome:** {markdown(outcome_of(served))}",
        "**There is no estimate, because:**",
        _bullets([one_line(note.detail) for note in obstacles]),
        *([NOT_VALIDATED] if served.starter else []),
    ]
    summary = f"{served.name}: no estimate. It needs {names}."
    return {"summary": summary, "indicator": "info", "detail": "\n\n".join(detail)}


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {markdown(line)}" for line in lines)
