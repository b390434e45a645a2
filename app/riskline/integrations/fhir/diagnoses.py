"""Reading a diagnosis, or its absence, from a chart's Conditions."""

import re

from riskline.integrations.fhir.chart import Chart, Diagnosis, Reading
from riskline.integrations.fhir.mapping import ICD10, FromCondition, Mapping
from riskline.integrations.fhir.resources import DAY, UNDATED, Condition, last_moment, moment

_VOID = frozenset({"refuted", "entered-in-error"})
_SUSPECTED = frozenset({"unconfirmed", "provisional", "differential"})
_CONFIRMED = frozenset({"confirmed", "unknown"})
_OVER = frozenset({"inactive", "remission", "resolved"})
_BACK = frozenset({"recurrence", "relapse"})
_CLINICAL = _OVER | _BACK | {"active", "unknown"}
# Only at the start: "cancer found at screening" is a diagnosis.
_NOT_A_DIAGNOSIS = re.compile(
    r"(no )?family history|fh\b|no history|(encounter for )?screening for"
    r"|(at )?((high|increased) )?risk (of|for)"
)
_BY_WORDING = "Conditions under unlisted codes were ruled out by their wording alone"
_UNLISTED = -1


def diagnose(source: FromCondition, chart: Chart, mapping: Mapping) -> Reading:
    """A missing reading's time is when a listed Condition ended, which outdates older values."""
    oldest = chart.now - source.max_age_days * DAY if source.max_age_days else UNDATED
    best, rank, ended = None, len(source.values), UNDATED
    doubts, remarks = dict[int, str](), set[str]()
    for one in chart.conditions:
        fits = (not coded.codes.keys.isdisjoint(one.keys) for coded in source.values)
        place = next((at for at, fit in enumerate(fits) if fit), _UNLISTED)
        doubt = _doubt_of_code(source, one, mapping) if place == _UNLISTED else ""
        if doubt is None:
            continue
        condition, time = one.condition, moment(one.condition.began)
        is_outside = time > chart.latest or (
            UNDATED < time < oldest and last_moment(condition.began) < oldest
        )
        if is_outside or condition.verification_status.has(_VOID):
            continue
        end = None if source.ever else _end_of(condition, chart)
        if place == _UNLISTED and not doubt:
            remarks.add(_BY_WORDING if end is None else "")
        elif condition.verification_status.has(_SUSPECTED):
            remarks.add("an unconfirmed Condition is not counted")
        elif end is not None:
            if end == UNDATED and chart.is_past:
                doubts[place] = "a Condition has ended, but does not say when"
            if place != _UNLISTED:
                ended = max(ended, chart.now if end == UNDATED else end)
        elif doubt := doubt or _doubt_of_record(source, one, chart, oldest):
            doubts[place] = doubt
        elif best is None or (-place, time) > (-rank, best.time):
            best, rank = Reading(source.values[place].value, "", time, (one.name,)), place
    if best and rank == 0:
        return best
    remark = ", and ".join(sorted(remarks - {""}))
    if not chart.conditions_known:
        advice = "send them all, or their empty search Bundle"
        return Reading(None, f"the Conditions were not sent, or only some; {advice}", ended)
    if doubts and min(doubts) < rank:
        return Reading(None, doubts[min(doubts)], ended)
    if best:
        return best._replace(remark=remark)
    systems = {system for one in chart.conditions for system, _ in one.codes}
    if systems and systems.isdisjoint(mapping.condition_systems):
        return Reading(None, "the Conditions use no code system that the mapping lists", ended)
    if source.otherwise is None:
        return Reading(None, "no Condition records it")
    return Reading(source.otherwise, remark, ended)


def _doubt_of_code(source: FromCondition, one: Diagnosis, mapping: Mapping) -> str | None:
    """Say why an unlisted Condition may yet be this diagnosis.

    Return None if its code rules that out, and nothing if only its wording does. Only ICD-10
    shows in a code what lies above it.
    """
    if not mapping.condition_keys.isdisjoint(one.keys):
        return None
    if not source.categories.isdisjoint(one.codes):
        return "a Condition's ICD-10 code is too broad to tell"
    if source.categories and (ICD10, "") in one.keys:
        return None
    named = (text for text in one.texts if any(word.lower() in text for word in source.doubt_words))
    if not all(map(_NOT_A_DIAGNOSIS.match, named)):
        return "a Condition may record it under a code that the mapping does not list"
    if source.otherwise is None:
        return None
    if not one.texts:
        return "a Condition has neither a code that the mapping lists nor any text"
    if not source.doubt_words:
        return "a Condition has a code that the mapping does not list, and there are no doubt_words"
    return ""


def _doubt_of_record(source: FromCondition, one: Diagnosis, chart: Chart, oldest: float) -> str:
    condition = one.condition
    if not one.is_placed:
        return "a Condition records it, but its subject cannot be told"
    is_understood = condition.verification_status.is_blank_or_has(_CONFIRMED) and (
        source.ever or condition.clinical_status.is_blank_or_has(_CLINICAL)
    )
    if condition.is_modified or not is_understood:
        return "a Condition records it with an unknown status or modifier"
    first = moment(condition.began)
    may_be_later = chart.is_past and not UNDATED < last_moment(condition.began) <= chart.latest
    if first < oldest or may_be_later:
        return "a Condition records it, but is not dated closely enough"
    return ""


def _end_of(condition: Condition, chart: Chart) -> float | None:
    """Return when it ended: `UNDATED` if that is not said, and None while it lasts."""
    if condition.clinical_status.has(_BACK):  # Its abatement is that of an earlier episode.
        return None
    period = condition.abatement_period
    text = condition.abatement_date_time or (period.end or period.start if period else "")
    if (end := moment(text)) != UNDATED:
        if end > chart.latest:
            return None
        return end if last_moment(text) <= chart.latest or not chart.is_past else UNDATED
    abated = period or condition.abatement_age or condition.abatement_range or text
    is_over = abated or condition.abatement_string or condition.clinical_status.has(_OVER)
    return UNDATED if is_over else None
