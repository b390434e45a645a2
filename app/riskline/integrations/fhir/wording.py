"""What a clinician reads, in a RiskAssessment and on a card alike."""

import re
from typing import NamedTuple

from riskline.integrations.fhir.assessing import Assessment
from riskline.registry.champions import Served
from riskline_models.reasons import describe_reason

NOT_VALIDATED = "This is a starter model: it has not been validated locally."

_REASONS_SHOWN = 5
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f\ufffe\uffff]+")
# An underscore inside a word means nothing, and GitHub's Markdown makes links of bare addresses.
_MARKUP = re.compile(r"[\\`*\[\]<>&~|#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)


class Account(NamedTuple):
    """A scored assessment in plain sentences."""

    probability: float
    band: str
    prediction_id: str
    outcome: str
    reasons: list[str]
    cautions: list[str]


def one_line(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text).strip()


def markdown(text: str) -> str:
    """Escape text that follows other text on its line."""
    return _MARKUP.sub(r"\\\g<0>", text)


def percent(probability: float) -> str:
    """Never round to certainty."""
    if 0.001 <= probability <= 0.999:
        return f"{probability:.1%}"
    return "under 0.1%" if probability < 0.5 else "over 99.9%"


def outcome_of(served: Served) -> str:
    recipe = served.model.recipe
    event = recipe.get("positive")
    plain = f"{recipe['target']} is {'positive' if event is None else event}."
    return one_line(recipe.get("outcome") or plain)


def account_of(assessment: Assessment) -> Account:
    answer, readings = assessment.answer, assessment.readings
    assert answer and answer.band and answer.probability is not None
    reasons = [reason for reason in answer.reasons or () if reason["value"] is not None]
    given = {name for name, reading in readings.items() if reading.value is not None}
    cautions = [NOT_VALIDATED] if assessment.served.starter else []
    if absent := [name for name in assessment.served.model.schema.names if name not in given]:
        cautions.append(
            f"Not read from the chart, so estimated from the rest: {', '.join(absent)}."
        )
    remarked = dict[str, list[str]]()
    for name, reading in readings.items():
        if reading.remark and name in given:
            remarked.setdefault(reading.remark, []).append(name)
    cautions += [f"For {', '.join(names)}: {remark}." for remark, names in remarked.items()]
    cautions += [
        f"Note that {note.detail}." for note in answer.warnings or () if note.field in given
    ]
    return Account(
        answer.probability,
        answer.band,
        answer.prediction_id,
        outcome_of(assessment.served),
        [one_line(describe_reason(_rounded(reason))) for reason in reasons[:_REASONS_SHOWN]],
        [one_line(caution) for caution in cautions],
    )


def _rounded(reason: dict[str, object]) -> dict[str, object]:
    value = reason["value"]
    return reason | {"value": float(f"{value:.4g}")} if isinstance(value, float) else reason
