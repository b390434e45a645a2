"""Findings as plain text, for protocols that have no place for lists of objects."""

from riskline.scoring.core import Answer
from riskline.web.problems import Failure
from riskline_models.reasons import describe_reason

TOP_REASONS = 3
SEPARATOR = " | "
LISTED = 20
"""How many findings one message names."""


def failure_text(failure: Failure) -> str:
    faults = [fault for fault in failure.errors if "record" in fault]
    if not faults:
        return failure.detail
    return listed([f"Record {fault['record']}: {fault['detail']}" for fault in faults])


def listed(findings: list[str]) -> str:
    more = len(findings) - LISTED
    return SEPARATOR.join(findings[:LISTED]) + (f"{SEPARATOR}and {more:,} more" if more > 0 else "")


def warning_text(answer: Answer) -> str:
    return SEPARATOR.join(note.detail for note in answer.warnings or ())


def reason_texts(answer: Answer) -> list[str]:
    return [describe_reason(reason) for reason in (answer.reasons or [])[:TOP_REASONS]]
